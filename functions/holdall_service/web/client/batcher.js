import { sleep } from "./retries.js";

const GATHER_MS = 10;
const FAULTS_OF_ONE_FILE = new Set([
  "bad_request",
  "content_mismatch",
  "file_unreadable",
  "invalid_parameters",
  "invalid_path",
  "limit_exceeded",
  "path_conflict",
  "upload_not_found",
]);

// A full session is no one file's fault, and would refuse each of thousands in turn.
const blamesOneFile = ({ code, message }) =>
  FAULTS_OF_ONE_FILE.has(code) && !(code === "limit_exceeded" && /session_(bytes|files)/.test(message));

/** Joins what many uploads ask into few requests, one at a time, since a session commits one at a time. */
export class Batcher {
  #options;
  #queue = [];
  #draining = false;

  /** `send` takes items and gives a result for each, in order. */
  constructor({ send, mostItems, weigh = () => 0, mostWeight = Infinity }) {
    this.#options = { send, mostItems, weigh, mostWeight };
  }

  /** Once an item is on its way, `signal` no longer stops it, so the caller always learns what it began. */
  add(item, signal) {
    return new Promise((resolve, reject) => {
      this.#queue.push({ item, signal, resolve, reject });
      if (!this.#draining) this.#drain();
    });
  }

  async #drain() {
    this.#draining = true;
    await sleep(GATHER_MS);
    while (this.#queue.length) await this.#send(this.#take());
    this.#draining = false;
  }

  #take() {
    const { mostItems, weigh, mostWeight } = this.#options;
    let count = 0;
    let weight = 0;
    for (const { item } of this.#queue) {
      weight += weigh(item);
      if (count === mostItems || (count && weight > mostWeight)) break;
      count += 1;
    }
    return this.#queue.splice(0, count);
  }

  /** The service refuses a request whole, so a refused one is halved until the file at fault stands alone. */
  async #send(entries) {
    for (const { signal, reject } of entries) if (signal.aborted) reject(signal.reason);
    const batch = entries.filter(({ signal }) => !signal.aborted);
    if (!batch.length) return;
    try {
      const results = await this.#options.send(batch.map(({ item }) => item));
      batch.forEach(({ resolve }, place) => resolve(results[place]));
    } catch (error) {
      if (batch.length > 1 && blamesOneFile(error)) {
        await this.#send(batch.slice(0, batch.length >> 1));
        await this.#send(batch.slice(batch.length >> 1));
      } else {
        for (const { reject } of batch) reject(error);
      }
    }
  }
}
