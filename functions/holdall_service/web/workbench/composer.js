import { formatBytes, messageProblem } from "../client/index.js";
import { fill, h, icon, iconButton } from "./dom.js";
import { DraftFile } from "./draft.js";
import { picker, take } from "./intake.js";
import { announce } from "./notices.js";

const MOST_REFUSALS_SHOWN = 4;

export class Composer {
  takesFiles = false;
  #session;
  #access;
  #onSent;
  #limits = null;
  #draft = new Set();
  #isSending = false;
  #isQueued = false;
  #lastTry = {};
  #cards = h("ul.cards", { "aria-label": "Attachments to send" });
  #problems = h("div.problem", { role: "alert" });
  #hint = h("p.hint", { id: "composer-hint" });
  #input = picker(this, { "aria-label": "Files to attach" });
  #attach = iconButton("attach", "Attach files", () => this.#input.click());
  #send = h(
    "button.square.primary",
    { "aria-label": "Send", title: "Send", disabled: true },
    icon("send"),
    h("span.spinner"),
  );
  #text = h("textarea", {
    rows: 1,
    placeholder: "Write a message",
    "aria-label": "Message",
    "aria-describedby": "composer-hint",
    oninput: () => this.#update(),
    onkeydown: (event) => this.#onKey(event),
    onpaste: (event) => this.#onPaste(event),
  });
  #box = h(
    "div.box",
    { hidden: true },
    this.#cards,
    h("div.line", {}, this.#attach, this.#input, this.#text, this.#send),
  );

  constructor(session, access, onSent) {
    this.#session = session;
    this.#access = access;
    this.#onSent = onSent;
    const onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    this.element = h("form.composer", { onsubmit }, this.#problems, this.#box, this.#hint);
  }

  configure({ limits, state }) {
    this.#limits = limits;
    const obstacle =
      (state !== "open" && "This session is closed. Its files can still be read and downloaded.") ||
      (!this.#access.may("message") && "This token cannot send messages.");
    this.takesFiles = !obstacle && this.#access.may("upload");
    this.#box.hidden = Boolean(obstacle);
    this.#attach.hidden = !this.takesFiles;
    const [images, others] = [limits.message_image_bytes, limits.message_file_bytes].map((bytes) =>
      formatBytes(Math.min(bytes, limits.file_bytes)),
    );
    this.#hint.textContent =
      obstacle ||
      `Pick, drop or paste up to ${limits.message_attachments} files: images to ${images}, others to ${others}.`;
    this.#update();
  }

  /** A file that would break a limit is turned away with the reason, and none of it is sent. */
  add(found) {
    const refusals = new Set();
    for (const { file } of found) {
      const problem = messageProblem(this.#limits, { files: [...this.#files(), file] });
      if (problem) refusals.add(problem);
      else this.#attachFile(file);
    }
    const advice = refusals.size && "To give the session more than a message can carry, add it under Files.";
    this.#explain(...[...refusals].slice(0, MOST_REFUSALS_SHOWN), advice);
    this.#update();
  }

  /** A draft's file can be erased from the tree, or by someone else. */
  follow(changes) {
    for (const { type, file } of changes ?? []) {
      if (type !== "purged") continue;
      for (const each of this.#draft)
        if (each.upload.result?.attachment_id === file.attachment_id) this.#release(each);
    }
  }

  #files() {
    return [...this.#draft].map(({ upload }) => upload.result ?? upload.file);
  }

  #attachFile(file) {
    const attached = new DraftFile(this.#session, file, {
      onChange: () => this.#update(),
      onRemove: () => {
        if (this.#isSending) return;
        this.#isQueued = false;
        this.#draft.delete(attached);
        attached.discard();
        this.#explain();
        this.#update();
        this.#text.focus();
      },
    });
    this.#draft.add(attached);
    this.#cards.append(attached.element);
  }

  #release(attached) {
    this.#draft.delete(attached);
    attached.release();
    this.#update();
  }

  #onKey(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    this.#submit();
  }

  #onPaste(event) {
    const { files, types } = event.clipboardData;
    // A spreadsheet's cells come with a picture of themselves, and it is the text that is meant.
    const isRichText = types.includes("text/plain") && types.includes("text/html");
    if (!files.length || isRichText || !this.takesFiles) return;
    event.preventDefault();
    take(event.clipboardData, this);
  }

  #has(...states) {
    return [...this.#draft].some(({ upload }) => states.includes(upload.state));
  }

  #isUploading() {
    return this.#has("waiting", "hashing", "sending", "verifying");
  }

  #isEmpty() {
    return !this.#text.value.trim() && !this.#draft.size;
  }

  #update() {
    this.#send.disabled = this.#isEmpty();
    this.#text.readOnly = this.#isSending;
    this.#send.classList.toggle("busy", this.#isSending || this.#isQueued);
    if (this.#isQueued && !this.#isUploading()) this.#submit();
  }

  #explain(...sentences) {
    fill(
      this.#problems,
      sentences.filter(Boolean).map((sentence) => h("p", {}, sentence)),
    );
  }

  async #submit() {
    this.#isQueued = false;
    if (this.#isSending || this.#isEmpty()) return;
    const text = this.#text.value.trim();
    const problem = this.#has("failed")
      ? "An attachment failed. Retry it or remove it."
      : messageProblem(this.#limits, { text, files: this.#files() });
    this.#explain(problem);
    if (!problem && this.#isUploading()) {
      this.#isQueued = true;
      announce("The message will be sent when its files are uploaded.");
    } else if (!problem) {
      await this.#deliver(text, [...this.#draft]);
    }
    this.#update();
  }

  async #deliver(text, attached) {
    const attachments = attached.map(({ upload }) => upload.result.attachment_id);
    const content = JSON.stringify([text, attachments]);
    // Sending the same again after a failure reuses the key, in case the first try did arrive.
    if (this.#lastTry.content !== content) this.#lastTry = { content, key: `${Date.now()}-${Math.random()}` };
    this.#isSending = true;
    this.#update();
    try {
      this.#onSent(await this.#session.send(text, { attachments, idempotencyKey: this.#lastTry.key }));
      this.#lastTry = {};
      this.#text.value = "";
      for (const each of attached) this.#release(each);
    } catch (error) {
      this.#explain(error.message);
    } finally {
      this.#isSending = false;
    }
  }
}
