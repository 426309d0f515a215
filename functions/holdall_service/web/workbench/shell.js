import { button, fill, h, iconButton, loading, placeholder } from "./dom.js";
import { ask } from "./notices.js";
import { SessionList } from "./session-list.js";
import { SessionView } from "./session-view.js";

const sessionInAddress = () => new URLSearchParams(location.hash.slice(1)).get("session");

/** The page's layout: the list of sessions, beside the open session. */
export class Shell {
  #holdall;
  #access;
  #signOut;
  #list;
  #stage = h("main.stage");
  #menu = iconButton("menu", "Sessions", () => this.#showDrawer(!this.element.classList.contains("drawer")));
  // Kept, so that a session's draft and uploads go on while another is shown.
  #views = new Map();
  #current = null;

  constructor(holdall, access, signOut) {
    this.#holdall = holdall;
    this.#access = access;
    this.#signOut = signOut;
    this.#list = new SessionList(holdall, access, () => this.#showDrawer(false));
    this.#menu.classList.add("menu");
    const sidebar = h(
      "nav.sidebar",
      { "aria-label": "Sessions", onkeydown: ({ key }) => key === "Escape" && this.#showDrawer(false) },
      h("p.brand", {}, "Holdall"),
      this.#newButton("plain"),
      this.#list.element,
      h(
        "div.foot",
        {},
        h("a", { href: "docs", target: "_blank", rel: "noopener" }, "API reference"),
        button("Sign out", () => signOut(), { style: "link" }),
      ),
    );
    this.element = h(
      "div.shell",
      {},
      sidebar,
      h("div.scrim", { onclick: () => this.#showDrawer(false) }),
      this.#stage,
    );
    this.#showDrawer(false);
    this.#open();
  }

  route() {
    const id = sessionInAddress() ?? this.#access.session ?? this.#list.firstId();
    if (id && id === this.#current?.id) return;
    this.leave();
    this.#showDrawer(false);
    this.#list.select(id);
    document.title = id ? `${id} · Holdall` : "Holdall";
    if (!id) return this.#showEmpty();
    history.replaceState(null, "", `#${new URLSearchParams({ session: id })}`);
    try {
      this.#current = this.#viewOf(id);
    } catch (error) {
      return this.#showOnly(placeholder("alert", "This session cannot be opened", error.message));
    }
    fill(this.#stage, this.#current.element);
    this.#current.enter(this.#menu);
  }

  leave() {
    this.#current?.leave();
    this.#current = null;
  }

  async #open() {
    if (sessionInAddress()) this.route();
    else this.#showOnly(loading("Loading sessions…"));
    await this.#list.load();
    if (this.element.isConnected) this.route();
  }

  #viewOf(id) {
    if (!this.#views.has(id)) {
      const view = new SessionView(this.#holdall.session(id), this.#access, {
        onInfo: (info) => this.#list.update(info),
        onDeleted: () => this.#forget(id),
        onEnded: (error) => this.#ended(id, error),
      });
      this.#views.set(id, view);
    }
    return this.#views.get(id);
  }

  #forget(id) {
    this.#views.delete(id);
    this.#list.remove(id);
    history.replaceState(null, "", location.pathname);
    this.leave();
    this.route();
  }

  #ended(id, error) {
    if (error.status === 401) return this.#signOut(error.message);
    this.leave();
    this.#views.delete(id);
    if (error.code === "session_not_found") this.#list.remove(id);
    const again = button("Try again", () => this.route());
    this.#showOnly(placeholder("alert", "This session cannot be opened", error.message, again));
  }

  #showEmpty() {
    const text = this.#access.may("admin")
      ? "A session holds one conversation, its uploads and the files that agents write."
      : "This token cannot list sessions. Add #session=ID to the address.";
    this.#showOnly(placeholder("chat", "No session yet", text, this.#newButton("primary")));
  }

  #showOnly(content) {
    fill(this.#stage, h("div.session", {}, h("div.bar", {}, this.#menu, h("h1", {}, "Workbench")), content));
  }

  #showDrawer(open) {
    const wasOpen = this.element.classList.contains("drawer");
    this.element.classList.toggle("drawer", open);
    this.#menu.setAttribute("aria-expanded", open);
    this.#stage.inert = open;
    if (open) this.element.querySelector(".sidebar :is(a, button)").focus();
    else if (wasOpen) this.#menu.focus();
  }

  #newButton(style) {
    if (!this.#access.may("admin") || this.#access.session) return null;
    return button("New session", () => this.#create(), { style, symbol: "plus" });
  }

  #create() {
    const input = h("input", {
      maxlength: 128,
      autocomplete: "off",
      spellcheck: "false",
      autocapitalize: "off",
    });
    ask({
      title: "New session",
      text: "An id has letters, digits, _ and -. Leave it empty for a random one.",
      fields: h("label", {}, "Session id", input),
      verb: "Create",
      action: async () => {
        const { id } = await this.#holdall.createSession({ session_id: input.value.trim() || undefined });
        location.hash = new URLSearchParams({ session: id });
      },
    });
  }
}
