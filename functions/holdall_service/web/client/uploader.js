import { randomKey } from "./api.js";
import { Batcher } from "./batcher.js";
import { HoldallError, ignoring, unreadable } from "./errors.js";
import { PART_BYTES, STAGED_PER_REQUEST } from "./fixed-limits.js";
import { IS_NODE } from "./hashing.js";
import { Journal } from "./journal.js";
import { exceededLimit } from "./limits.js";
import { paced } from "./pacing.js";
import { Slots } from "./slots.js";

const MIB = 1024 * 1024;
// Below this, hashing a file is about as quick as checking whether it could be a duplicate.
const QUICK_HASH_BYTES = 32 * MIB;
const SIZES_PAGE = 200;
// In base64 this stays under Lambda's 6 MB.
const CHANGES_BYTES = 3 * MIB;
// A staged upload counts as this many bytes, so that a request never names too many.
const STAGED_WEIGHT = CHANGES_BYTES / STAGED_PER_REQUEST;
// A larger file is worth a PUT, and a check for a duplicate first. So are small files, if there are few.
const SMALL_BYTES = 128 * 1024;
const MANY_SMALL = 4;

const weigh = ({ file, ...fields }) => (file?.size ?? STAGED_WEIGHT) + 3 * JSON.stringify(fields).length;

/** What a session's uploads share: batched requests, concurrency slots, the limits and the journal. */
export class Uploader {
  /** For a file whose begin request got no response, a function that repeats that request. */
  beginRetries = new WeakMap();
  #route;
  #sessionId;
  #limits;
  #limitReads = new Batcher({
    mostItems: Infinity,
    send: async (outdated, signal) => {
      if (outdated.includes(this.#limits)) this.#limits = await this.#readLimits(signal);
      return [];
    },
  });
  #begins;
  #smallBegins;
  #writers = new Map();
  // A file waits here before it is begun, so that it neither holds quota nor lets its URLs expire.
  #smallSlots = new Slots(200);
  #largeSlots = new Slots(3);

  constructor(api, sessionId, { puts, hashes }) {
    Object.assign(this, { api, puts, hashes });
    this.#sessionId = sessionId;
    this.#route = `/sessions/${sessionId}`;
    this.journal = new Journal(api.url + this.#route);
    this.#begins = new Batcher({ mostItems: 200, send: (items) => this.#beginAll(items) });
    this.#smallBegins = new Batcher({
      mostItems: 200,
      mostWeight: CHANGES_BYTES,
      weigh,
      send: (items) => (items.length < MANY_SMALL ? this.#beginAll(items) : this.#storeAll(items)),
    });
    this.completions = new Batcher({
      mostItems: 200,
      send: async (pairs) => {
        const body = { upload_ids: pairs.map(([id]) => id), sha256: Object.fromEntries(pairs) };
        return (await api.post(`${this.#route}/uploads/complete`, body)).uploads;
      },
    });
  }

  /** Gives the upload's state. `request` has what is declared, and the `file`. A page PUTs even small files. */
  begin(request, signal) {
    return (IS_NODE && request.size <= SMALL_BYTES ? this.#smallBegins : this.#begins).add(request, signal);
  }

  #beginAll(requests) {
    const files = requests.map(({ file: _, ...declared }) => declared);
    return this.#repeatable(requests, async (options) => {
      return (await this.api.post(`${this.#route}/uploads`, { files }, options)).uploads;
    });
  }

  /** Sends the bytes inside the request, which saves a PUT for each file. */
  async #storeAll(requests) {
    const files = await paced(requests, withContent);
    return this.#repeatable(requests, async (options) => {
      const { attachments } = await this.api.post(`${this.#route}/attachments`, { files }, options);
      return attachments.map((attachment) => ({ state: "ready", attachment }));
    });
  }

  #repeatable(requests, post) {
    const options = { idempotencyKey: randomKey() };
    return post(options).catch((error) => {
      // It may have succeeded, so a retry must send the same body and idempotency key.
      if (error.transient) {
        requests.forEach((each, place) =>
          this.beginRetries.set(each, async () => (await post(options))[place]),
        );
      }
      throw error;
    });
  }

  slotsFor(file) {
    return file.size > PART_BYTES ? this.#largeSlots : this.#smallSlots;
  }

  /** Throws if the file is too large. The limits are read again before a refusal, since they can be raised. */
  async check(declared, signal) {
    const exceeded = () => exceededLimit(this.#limits, declared, declared.purpose);
    if (!this.#limits || exceeded()) await this.#limitReads.add(this.#limits, signal);
    const { message, limit } = exceeded() ?? {};
    if (limit) throw new HoldallError("limit_exceeded", message, { limit });
  }

  /** The session's own limits, or the stack's for a token that may not read them. */
  async #readLimits(signal) {
    const info = await this.api.get(this.#route, { signal }).catch(ignoring("forbidden"));
    return (info ?? (await this.api.config({ signal }))).limits;
  }

  /** A large file of a size that the session lacks is no duplicate, so it can be hashed while it is sent. */
  async isSurelyNew(size, signal) {
    if (size <= QUICK_HASH_BYTES) return false;
    const page = await this.api
      .get(`/uploads/${this.#sessionId}`, { query: { limit: SIZES_PAGE }, signal })
      .catch(ignoring("forbidden"));
    return page?.next_page === null && !Object.values(page.attachments).some(({ ref }) => ref.size === size);
  }

  status(uploadId, signal) {
    return this.api.get(`${this.#route}/uploads/${uploadId}`, { signal });
  }

  /** Large uploads that other pages began: those that are still `running` there, or else those that are not. */
  async unfinished({ running, signal }) {
    const unfinished = [];
    for (const { at: _, running: isRunning, ...note } of await this.journal.others()) {
      if (isRunning !== running) continue;
      const found = await this.status(note.upload_id, signal).catch(ignoring("upload_not_found"));
      if (found && found.state !== "failed" && found.state !== "ready") {
        unfinished.push({ ...note, loaded: found.parts.reduce((left, { size }) => left - size, note.size) });
      } else if (!running) {
        this.journal.forget(note.upload_id);
      }
    }
    return unfinished;
  }

  async refuseIfRunningElsewhere(uploadId) {
    const note = (await this.journal.others()).find((each) => each.upload_id === uploadId);
    if (note?.running) throw new HoldallError("upload_running", `Another tab is uploading ${note.name}.`);
  }

  cancel(uploadId, signal) {
    this.journal.forget(uploadId);
    return this.api.delete(`${this.#route}/uploads/${encodeURIComponent(uploadId)}`, { signal });
  }

  purge(attachmentId, signal) {
    return this.api.delete(`${this.#route}/artifacts/${encodeURIComponent(attachmentId)}`, { signal });
  }

  /** Puts a small `file`, or a staged `upload_id`, at a path of the workspace. `describe` gives its entry. */
  write(change, nodeId, signal) {
    if (!this.#writers.has(nodeId)) {
      const writer = new Batcher({
        mostItems: 1000,
        mostWeight: CHANGES_BYTES,
        weigh,
        send: async (items, retrySignal) => {
          const query = { describe: items.some((each) => each.describe) };
          const body = { node_id: nodeId, follow: true, changes: await paced(items, withContent) };
          const { changes, entries } = await this.api.post(`${this.#route}/workspace/changes`, body, {
            query,
            retrySignal,
          });
          return items.map((each, place) => (each.describe ? entries : changes)[place]);
        },
      });
      this.#writers.set(nodeId, writer);
    }
    return this.#writers.get(nodeId).add(change, signal);
  }
}

async function withContent({ file, describe: _, ...change }) {
  if (!file) return change;
  const buffer = await file.arrayBuffer().catch((cause) => Promise.reject(unreadable(file, cause)));
  return { ...change, content: toBase64(new Uint8Array(buffer)) };
}

function toBase64(bytes) {
  if (bytes.toBase64) return bytes.toBase64();
  const pieces = [];
  // A call takes only so many arguments.
  for (let offset = 0; offset < bytes.length; offset += 0x8000) {
    pieces.push(String.fromCharCode.apply(null, bytes.subarray(offset, offset + 0x8000)));
  }
  return btoa(pieces.join(""));
}
