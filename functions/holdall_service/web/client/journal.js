import { SafeStorage } from "./storage.js";

const PREFIX = "holdall:upload:";
// The service drops an upload a day after its last byte. A week allows for one that took days.
const KEEP_MS = 7 * 24 * 3600 * 1000;

// Without storage, only the ability to resume is lost.
const notes = new SafeStorage("localStorage");
// Notes that an upload on this page is using. Other tabs learn of each by a Web Lock, which ends with its page.
const held = new Set();
// Node has no window, and a page on plain HTTP has no locks.
const locks = globalThis.window?.navigator.locks;

/** A function that releases the lock, or null if another tab has it. */
function lock(key) {
  return new Promise((resolve) => {
    const use = (granted) => (granted ? new Promise((release) => resolve(release)) : resolve(null));
    const doWithout = () => resolve(() => {});
    if (locks) locks.request(key, { ifAvailable: true }, use).catch(doWithout);
    else doWithout();
  });
}

/** Notes by which a session's large uploads resume after a reload. They hold no token or URL. */
export class Journal {
  #prefix;

  constructor(sessionUrl) {
    this.#prefix = `${PREFIX}${sessionUrl} `;
    for (const key of notes.keysUnder(PREFIX))
      if (!(notes.get(key)?.at > Date.now() - KEEP_MS)) notes.remove(key);
  }

  /** Null for bytes that cannot be chosen again, or that a page is already sending. */
  async hold(file, declared, path) {
    const key = this.#prefix + JSON.stringify([file.lastModified, path, declared]);
    if (file.lastModified === undefined || held.has(key)) return null;
    held.add(key);
    const unlock = await lock(key);
    const release = () => {
      held.delete(key);
      unlock?.();
    };
    if (!unlock) {
      release();
      return null;
    }
    const { name, size, purpose = null } = declared;
    return {
      uploadId: notes.get(key)?.upload_id,
      write(uploadId) {
        const note = { upload_id: uploadId, name, size, purpose, path: path ?? null, at: Date.now() };
        notes.set(key, note);
      },
      discard() {
        notes.remove(key);
        release();
      },
      release,
    };
  }

  /** The notes that this page is not using. `running` says that another tab is. */
  async others() {
    const before = new Set(held);
    const locked = (await locks?.query().catch(() => null))?.held.map(({ name }) => name) ?? [];
    return notes
      .keysUnder(this.#prefix)
      .filter((key) => !before.has(key) && !held.has(key) && notes.get(key))
      .map((key) => ({ ...notes.get(key), running: locked.includes(key) }));
  }

  forget(uploadId) {
    for (const key of notes.keysUnder(this.#prefix))
      if (notes.get(key)?.upload_id === uploadId) notes.remove(key);
  }

  clear() {
    notes.removeUnder(this.#prefix);
  }
}
