/** A window's `localStorage` or `sessionStorage`, by name. It never throws: one that is blocked or full keeps nothing. */
export class SafeStorage {
  #name;

  constructor(name) {
    this.#name = name;
  }

  keysUnder(prefix) {
    return (this.#use(Object.keys) ?? []).filter((key) => key.startsWith(prefix));
  }

  getText(key) {
    return this.#use((storage) => storage.getItem(key));
  }

  setText(key, text) {
    // If the new value does not fit, an old one must not come back in its place.
    this.remove(key);
    this.#use((storage) => storage.setItem(key, text));
  }

  get(key) {
    return this.#use((storage) => JSON.parse(storage.getItem(key)));
  }

  set(key, value) {
    this.setText(key, JSON.stringify(value));
  }

  remove(key) {
    this.#use((storage) => storage.removeItem(key));
  }

  removeUnder(prefix) {
    for (const key of this.keysUnder(prefix)) this.remove(key);
  }

  #use(action) {
    try {
      return action(window[this.#name]);
    } catch {
      return null;
    }
  }
}
