// How files come in: by a drop or a picker. A taker has `takesFiles` and `add([{file, path}])`.

import { h } from "./dom.js";
import { complain, toast } from "./notices.js";
import { filesToKeep } from "./skipping.js";

const SLOW_MS = 500;

const listed = (names) => [...names].sort().join(", ");

export async function take(source, taker) {
  let dismiss;
  const slow = setTimeout(() => (dismiss = toast("Reading the folder…", { lasting: true })), SLOW_MS);
  try {
    const { kept, skippedNames, keyPaths } = await filesToKeep(source);
    if (skippedNames.size) toast(`Left out of the folder: ${listed(skippedNames)}.`);
    if (keyPaths.size) toast(`Left out for holding a private key: ${listed(keyPaths)}.`);
    if (!kept.length && !skippedNames.size && !keyPaths.size) toast("There are no files in that.");
    taker.add(kept);
  } catch (error) {
    complain(error);
  } finally {
    clearTimeout(slow);
    dismiss?.();
  }
}

export function picker(taker, attributes) {
  const onchange = () => take(input, taker).then(() => (input.value = ""));
  const input = h("input", { type: "file", multiple: true, hidden: true, onchange, ...attributes });
  return input;
}

export function acceptDrops(zone, hint, taker) {
  const isWanted = (event) => taker.takesFiles && event.dataTransfer.types.includes("Files");
  const over = (event) => {
    if (!isWanted(event)) return;
    event.preventDefault();
    zone.dataset.drop = hint;
  };
  zone.addEventListener("dragenter", over);
  zone.addEventListener("dragover", over);
  zone.addEventListener("dragleave", (event) => {
    if (!zone.contains(event.relatedTarget)) delete zone.dataset.drop;
  });
  zone.addEventListener("drop", (event) => {
    delete zone.dataset.drop;
    if (!isWanted(event)) return;
    event.preventDefault();
    take(event.dataTransfer, taker);
  });
}
