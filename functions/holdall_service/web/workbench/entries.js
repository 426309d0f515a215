import { sourceOf } from "../client/files.js";

/** An entry by path, in the shape of a subscription's files. Null for a link, a folder or nothing. */
export function fileOf(entry) {
  if (entry?.type !== "file") return null;
  const source = sourceOf(entry.path, entry.attachment_id);
  return { ...entry, name: entry.path.split("/").pop(), source };
}

/** The file that a diff's change leaves, or else the one that it removed. */
export const changedFile = ({ before, after }) => fileOf(after) ?? fileOf(before);
