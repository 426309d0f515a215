import { MESSAGE_IMAGE_TYPES } from "./fixed-limits.js";

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];

const isImage = (file) => MESSAGE_IMAGE_TYPES.has(file.mime_type ?? file.type);

export function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${UNITS[power]}`;
}

function tooLarge(subject, size, kind, limit) {
  if (size <= limit) return null;
  const format = formatBytes(size) === formatBytes(limit) ? (bytes) => `${bytes} bytes` : formatBytes;
  return `${subject} is ${format(size)}, and ${kind} may be ${format(limit)} at most.`;
}

const tooMany = (count, noun, limit) =>
  count > limit ? `A message may have ${limit} ${noun}${limit === 1 ? "" : "s"} at most.` : null;

const LIMIT_SUBJECTS = {
  file_bytes: "a file",
  message_file_bytes: "a file in a message",
  message_image_bytes: "an image in a message",
};

/** The first size limit that the file passes, as its name and a sentence, or null. */
export function exceededLimit(limits, file, purpose) {
  const inMessage = isImage(file) ? "message_image_bytes" : "message_file_bytes";
  for (const limit of purpose === "message" ? [inMessage, "file_bytes"] : ["file_bytes"]) {
    const message = tooLarge(file.name, file.size, LIMIT_SUBJECTS[limit], limits[limit]);
    if (message) return { limit, message };
  }
  return null;
}

/** Why the service would refuse this message, as a sentence, or null. */
export function messageProblem(limits, { text = "", files = [] }) {
  return (
    tooMany(files.length, "attachment", limits.message_attachments) ??
    tooMany(files.filter(isImage).length, "image", limits.message_images) ??
    files.map((file) => exceededLimit(limits, file, "message")?.message).find(Boolean) ??
    tooLarge("The text", new TextEncoder().encode(text).length, "a message's text", limits.message_text_bytes)
  );
}
