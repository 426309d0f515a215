const MESSAGE_IMAGE_TYPES = new Set(["image/png", "image/jpeg", "image/webp", "image/gif"]);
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

export const fileProblem = (limits, { name, size }) => tooLarge(name, size, "a file", limits.file_bytes);

export function messageFileProblem(limits, file) {
  const [kind, limit] = isImage(file)
    ? ["an image in a message", limits.message_image_bytes]
    : ["a file in a message", limits.message_file_bytes];
  return tooLarge(file.name, file.size, kind, limit) ?? fileProblem(limits, file);
}

/** Why the service would refuse this message, as a sentence, or null. */
export function messageProblem(limits, { text = "", files = [] }) {
  return (
    tooMany(files.length, "attachment", limits.message_attachments) ??
    tooMany(files.filter(isImage).length, "image", limits.message_images) ??
    files.map((file) => messageFileProblem(limits, file)).find(Boolean) ??
    tooLarge("The text", new TextEncoder().encode(text).length, "a message's text", limits.message_text_bytes)
  );
}
