// What stays out of a dropped or picked folder.
// The API makes skip-list.js from the list that `holdall push` obeys.

import { filesFrom } from "../client/index.js";
import { paced } from "../client/pacing.js";
import list from "./skip-list.js";

// `.venv` is named so that its thousands of files are not even listed.
const MADE_BY_TOOLS = new Set([...Object.keys(list.made_by_tools), ".holdall", ".venv", ".DS_Store"]);
const SECRET_FILE = new RegExp(list.secret_file);
const SECRET_FOLDER = new RegExp(list.secret_folder);
const COPY_MARKS = new RegExp(list.copy_marks, "g");
const TEMPLATE = new RegExp(list.template);

const HEAD_BYTES = 2 ** 20;
const UTF16_BY_MARK = { fffe: "utf-16le", feff: "utf-16be" };
// One character for each byte.
const BYTEWISE = new TextDecoder("latin1");
const KEYS_IN_TEXT = list.keys_in_text.map((each) => new RegExp(each));
const KEY_FILES = list.key_files.map(({ starts, holds }) => ({
  starts: new RegExp(`^(?:${starts})`),
  holds: holds.map((run) => BYTEWISE.decode(Uint8Array.from(run.match(/../g), (pair) => parseInt(pair, 16)))),
}));

const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);
const hex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** What the user chose itself always stays: a loose file, and the folder at the top. */
export async function filesToKeep(source) {
  const skippedNames = new Set();
  const keyPaths = new Set();
  const leaveOut = (path) => Boolean(skippedNames.add(nameOf(path)));
  const found = await filesFrom(source, {
    skip: (path, { isFolder }) => path.includes("/") && hasSkippedName(path, isFolder) && leaveOut(path),
  });
  const shown = found.map(({ path }) => path && environmentShownBy(path));
  const environments = [...new Set(shown.filter(Boolean))];
  environments.forEach(leaveOut);
  const others = found.filter(({ path }) => !environments.some((each) => path?.startsWith(`${each}/`)));
  await paced(others, async ({ file, path }) => path && (await holdsKey(file)) && keyPaths.add(path));
  return { kept: others.filter(({ path }) => !keyPaths.has(path)), skippedNames, keyPaths };
}

function hasSkippedName(path, isFolder) {
  const original = `/${path}`.toLowerCase().replace(COPY_MARKS, "");
  const isSecret = (isFolder ? SECRET_FOLDER : SECRET_FILE).test(original) && !TEMPLATE.test(original);
  return isSecret || MADE_BY_TOOLS.has(nameOf(path));
}

/** The folder that this path shows to be a virtual environment, if any. */
function environmentShownBy(path) {
  const names = path.split("/");
  const depth = names.findIndex((name, at) => at > 1 && list.environment_markers.includes(name));
  return depth < 0 ? null : names.slice(0, depth).join("/");
}

async function holdsKey(file) {
  // A file that cannot be read fails alone, in its upload.
  const head = file.slice(0, HEAD_BYTES).arrayBuffer();
  let bytes = new Uint8Array(await head.catch(() => 0));
  const utf16 = UTF16_BY_MARK[hex(bytes.subarray(0, 2))];
  if (utf16) bytes = new TextEncoder().encode(new TextDecoder(utf16).decode(bytes));
  const start = hex(bytes.subarray(0, list.key_start_bytes));
  const text = BYTEWISE.decode(bytes);
  const fits = ({ starts, holds }) =>
    starts.test(start) && (!holds.length || holds.some((run) => text.includes(run)));
  return (
    KEY_FILES.some(fits) || (text.includes(list.key_marker) && KEYS_IN_TEXT.some((each) => each.test(text)))
  );
}
