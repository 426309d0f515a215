// Telling the user: toasts, words for screen readers alone, and dialogs.

import { button, h, iconButton } from "./dom.js";

const TOAST_MS = 10_000;
const MOST_TOASTS = 3;

/** Gives a function that removes it. */
export function toast(text, { lasting = false } = {}) {
  const toasts = document.getElementById("toasts");
  const shown = h(
    "div.toast",
    {},
    h("p", {}, text),
    iconButton("close", "Dismiss", () => shown.remove()),
  );
  toasts.append(shown);
  if (toasts.childElementCount > MOST_TOASTS) toasts.firstElementChild.remove();
  if (!lasting) setTimeout(() => shown.remove(), TOAST_MS);
  return () => shown.remove();
}

export function complain(error) {
  if (error.name !== "AbortError") toast(error.message);
}

export function announce(text) {
  document.getElementById("announcer").replaceChildren(h("p", {}, text));
}

export function showDialog(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/** A dialog that stays open while `action` runs, so that an error is shown where it can be fixed. */
export function ask({ title, text, fields, verb, style = "primary", action }) {
  const problem = h("p.problem", { role: "alert" });
  const confirm = h(`button.${style}`, {}, verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await action();
      dialog.close();
    } catch (error) {
      problem.textContent = error.message;
      confirm.disabled = false;
    }
  };
  const actions = h(
    "div.actions",
    {},
    button("Cancel", () => dialog.close()),
    confirm,
  );
  const heading = h("h2", { id: "question" }, title);
  const form = h(
    "form",
    { onsubmit },
    heading,
    h("p", { id: "explanation" }, text),
    fields,
    problem,
    actions,
  );
  const dialog = h(
    "dialog.question",
    { "aria-labelledby": "question", "aria-describedby": "explanation" },
    form,
  );
  showDialog(dialog);
}
