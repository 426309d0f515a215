// The questions that lead back into a session's history, and what confirming each one does.

import { messageProblem } from "../client/index.js";
import { h } from "./dom.js";
import { announce, ask, complain, toast } from "./notices.js";
import { OWN_NODE } from "./timeline.js";
import { counted, named } from "./wording.js";

const goTo = ({ id }) => (location.hash = new URLSearchParams({ session: id }));

export function askToUndo(session, { previous, cursor }) {
  ask({
    title: "Undo this step?",
    text: "Its files go back to what they were before it. Any that have changed again since stay as they are.",
    verb: "Undo",
    action: async (signal) => {
      const changes = await session.diff(previous, { until: cursor, signal });
      const edit = await session.restore(previous, { keepAfter: cursor, nodeId: OWN_NODE, signal });
      const undone = new Set([...edit.created, ...edit.updated, ...edit.deleted]);
      const kept = changes.map(({ path }) => path).filter((path) => !undone.has(path));
      const reason = kept.length ? `Changed again since this step: ${named(kept)}.` : "";
      if (!undone.size) throw new Error(`Nothing was undone. ${reason}`);
      const outcome = `Undid the changes to ${counted(undone.size, "file")}.`;
      if (reason) toast(`${outcome} The rest stay as they are. ${reason}`, { lasting: true });
      else announce(outcome);
    },
  });
}

/** `deletion` is the sequence of the event that deleted the path. */
export async function undelete(session, path, deletion, signal) {
  const options = { paths: [path], keepAfter: deletion, nodeId: OWN_NODE, signal };
  const { created } = await session.restore(deletion - 1, options);
  if (!created.length) throw new Error(`Nothing was restored, since something else is now at ${path}.`);
}

export function askToBranch(session, { cursor }) {
  ask({
    title: "Branch here?",
    text: "A new session gets the files and the conversation up to the end of this step. This one stays as it is.",
    verb: "Branch",
    action: async (signal) => goTo(await session.fork({ at: cursor, history: true, signal })),
  });
}

export function askToEdit(session, message, limits) {
  const attachments = message.attachments.filter(({ removed }) => !removed);
  const input = h("textarea", { rows: 5, dir: "auto" }, message.text);
  const carried = attachments.length ? ` with its ${counted(attachments.length, "attachment")}` : "";
  let branch = null;
  ask({
    title: "Edit and try again",
    text: `It is sent${carried} in a new session, which branches just before it. This one stays as it is.`,
    fields: h("label", {}, "Edited text", input),
    verb: "Send in a branch",
    action: async (signal) => {
      const text = input.value.trim();
      if (!text && !attachments.length) throw new Error("A message needs text or an attachment.");
      const problem = limits && messageProblem(limits, { text, files: attachments });
      if (problem) throw new Error(problem);
      // A second try makes no second branch, and no second message in it.
      branch ??= await session.fork({ at: message.sequence - 1, history: true, signal });
      const idempotencyKey = `edit-${branch.id}`;
      const { workflow } = message;
      await branch.send(text, { attachments, pinVersions: true, workflow, idempotencyKey, signal });
      goTo(branch);
    },
    // It would hold a copy of the files that nobody asked for, and that no purge here reaches.
    onGivenUp: () => branch?.delete().catch(complain),
  });
}

export function askToEraseMessage(session, { message_id: id }) {
  ask({
    title: "Erase this message?",
    text: "Its text is erased for good. Its files stay, and so does any reply that quotes it.",
    verb: "Erase",
    style: "danger",
    action: (signal) => session.eraseMessage(id, { signal }),
  });
}
