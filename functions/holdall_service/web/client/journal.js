const PREFIX = "holdall:upload:";
// The service drops an upload a day after its last byte. A week allows for one that took days.
const KEEP_MS = 7 * 24 * 3600 * 1000;

// Notes that an upload on this page is using.
const held = new Set();

/** Storage can be blocked or full, which costs only the ability to resume. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}

const read = (key) => withStorage((storage) => JSON.parse(storage.getItem(key)));
const remove = (key) => withStorage((storage) => storage.removeItem(key));
const keysUnder = (prefix) => (withStorage(Object.keys) ?? []).filter((key) => key.startsWith(prefix));

/** Notes by which a session's large uploads resume after a reload. They hold no token or URL. */
export class Journal {
  #prefix;

  constructor(sessionUrl) {
    this.#prefix = `${PREFIX}${sessionUrl} `;
    for (const key of keysUnder(PREFIX)) if (!(read(key)?.at > Date.now() - KEEP_MS)) remove(key);
  }

  /** Null for bytes that cannot be chosen again, or that this page is already sending. */
  hold(file, declared, path) {
    const key = this.#prefix + JSON.stringify([file.lastModified, path, declared]);
    if (file.lastModified === undefined || held.has(key)) return null;
    held.add(key);
    const { name, size, purpose = null } = declared;
    return {
      uploadId: read(key)?.upload_id,
      write(uploadId) {
        const note = { upload_id: uploadId, name, size, purpose, path: path ?? null, at: Date.now() };
        withStorage((storage) => storage.setItem(key, JSON.stringify(note)));
      },
      discard() {
        remove(key);
        held.delete(key);
      },
      release: () => held.delete(key),
    };
  }

  interrupted() {
    return keysUnder(this.#prefix)
      .filter((key) => !held.has(key))
      .map(read)
      .filter(Boolean);
  }

  forget(uploadId) {
    for (const key of keysUnder(this.#prefix)) if (read(key)?.upload_id === uploadId) remove(key);
  }

  clear() {
    keysUnder(this.#prefix).forEach(remove);
  }
}
