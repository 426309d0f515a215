import { fetchLink } from "./api.js";
import { fromBase64 } from "./base64.js";
import { HoldallError, ignoring } from "./errors.js";
import { pointOf } from "./points.js";
import { Upload } from "./upload.js";

const PAGE = 10_000;

/** `a`, `./a`, `/a` and `a/` are the same path. */
const plain = (path) =>
  path
    .split("/")
    .filter((name) => name && name !== ".")
    .join("/");

/** JSON would turn NaN into null, which means any version. */
function condition(ifVersion) {
  if (typeof ifVersion === "number" && !Number.isInteger(ifVersion))
    throw new TypeError("ifVersion must be a whole number.");
  return { if_version: ifVersion };
}

const wrongType = ({ path, type }, wanted) =>
  new HoldallError("path_conflict", `'${path || "."}' is a ${type}, not a ${wanted}.`, { status: 409 });

/** A session's files by path. */
export class Files {
  #api;
  #route;
  #uploader;

  constructor(api, route, uploader) {
    this.#api = api;
    this.#route = route;
    this.#uploader = uploader;
  }

  async list(folder = "", { recursive, at, deleted, signal } = {}) {
    const query = { folder, recursive, deleted, at: pointOf(at), limit: PAGE };
    const entries = [];
    for await (const each of this.#api.pages(`${this.#route}/files`, "entries", { query, signal }))
      entries.push(each);
    return entries.sort((one, other) => (one.path < other.path ? -1 : 1));
  }

  async stat(path, { at, follow, deleted, signal } = {}) {
    // A caller may well log an entry, and the link would give away the file.
    const { url, content, blocks, ...entry } = await this.#describe(
      path,
      { at, follow, deleted },
      { signal },
    );
    return entry;
  }

  read(path, { at, start = 0, stop = Infinity, signal } = {}) {
    const attempt = async () => {
      const entry = await this.#describe(path, { at, follow: true, inline: true }, { signal, attempts: 1 });
      if (entry.type !== "file") throw wrongType(entry, "file");
      const type = entry.mime_type + (entry.charset ? `; charset=${entry.charset}` : "");
      const [first, end] = [start, stop].map((offset) =>
        offset < 0 ? Math.max(0, entry.size + offset) : Math.min(offset, entry.size),
      );
      if (first >= end) return new Blob([], { type });
      if (entry.content) return new Blob([fromBase64(entry.content).subarray(first, end)], { type });
      const headers = end - first < entry.size ? { Range: `bytes=${first}-${end - 1}` } : {};
      return new Blob([await fetchLink(entry.url, { headers, signal })], { type });
    };
    return this.#api.retrying(attempt, { signal });
  }

  async write(path, source, { ifVersion, mimeType, metadata, executable = null, ...options } = {}) {
    const isBytes = source instanceof Blob || source instanceof ArrayBuffer || ArrayBuffer.isView(source);
    // A Blob would store anything else as "[object Object]".
    if (!isBytes && typeof source !== "string") throw new TypeError("write takes text, bytes or a Blob.");
    if (!plain(path)) throw new HoldallError("invalid_path", "The top folder is not a file.");
    const fields = { ...condition(ifVersion), mime_type: mimeType, metadata, executable, describe: true };
    const file = source instanceof Blob ? source : new Blob([source]);
    const { done } = new Upload(this.#uploader, file, { ...options, path: plain(path), fields });
    return done.catch((error) => Promise.reject(options.signal?.aborted ? options.signal.reason : error));
  }

  async mkdir(path, { nodeId, signal } = {}) {
    const body = {
      node_id: nodeId,
      follow: true,
      changes: [{ path: plain(path), folder: true, if_version: 0 }],
    };
    const make = () =>
      this.#api.post(`${this.#route}/workspace/changes`, body, { query: { describe: true }, signal });
    const made = plain(path) && (await make().catch(ignoring("version_conflict")));
    const entry = made ? made.entries[0] : await this.stat(path, { follow: true, signal });
    if (entry.type !== "folder") throw wrongType(entry, "folder");
    return entry;
  }

  move(source, path, { overwrite, ...options } = {}) {
    return this.#edit("move", { source, path, overwrite }, options);
  }

  copy(source, path, { overwrite, ...options } = {}) {
    return this.#edit("copy", { source, path, overwrite }, options);
  }

  delete(path, { recursive = true, ...options } = {}) {
    return this.#edit("delete", { path, recursive }, options);
  }

  async search(text, { folder, glob, at, ignoreCase, limit = Infinity, signal } = {}) {
    const query = {
      text,
      folder,
      glob,
      at: pointOf(at),
      ignore_case: ignoreCase,
      limit: Math.min(limit, PAGE),
    };
    const matches = [];
    for await (const match of this.#api.pages(`${this.#route}/search`, "matches", { query, signal }))
      if (matches.push(match) >= limit) break;
    return matches;
  }

  async #edit(action, fields, { ifVersion, nodeId, signal }) {
    const body = { ...fields, ...condition(ifVersion), node_id: nodeId };
    return this.#api.post(`${this.#route}/workspace/${action}`, body, { signal, isLong: true });
  }

  /** The path goes in the query: API Gateway decodes a URL's own path, and cuts it at a `?`. */
  #describe(path, { at, ...choices }, options) {
    const query = { path, at: pointOf(at), mode: "meta", ...choices };
    return this.#api.get(`${this.#route}/file`, { query, ...options });
  }
}
