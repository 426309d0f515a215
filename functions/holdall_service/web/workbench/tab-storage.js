// What the tab keeps of its sessions. Storage can be blocked or full, and then nothing outlasts a reload.

import { SafeStorage } from "../client/storage.js";

const ROOT = "holdall:kept:";

export const tab = new SafeStorage("sessionStorage");

/** That of every tenant that has used this tab. */
export function forgetAll() {
  tab.removeUnder(ROOT);
}

/** One kind of value for each of a tenant's sessions. */
export class TabStorage {
  #prefix;

  constructor(kind, tenant) {
    this.#prefix = `${ROOT}${kind}:${JSON.stringify(tenant)}:`;
  }

  sessionIds() {
    return tab.keysUnder(this.#prefix).map((key) => key.slice(this.#prefix.length));
  }

  get(id) {
    return tab.get(this.#prefix + id);
  }

  /** Null removes it. */
  set(id, value) {
    if (value === null) tab.remove(this.#prefix + id);
    else tab.set(this.#prefix + id, value);
  }
}
