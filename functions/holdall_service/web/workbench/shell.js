import { putInAddress, sessionInAddress } from "./access.js";
import { button, fill, h, iconButton, loading, placeholder } from "./dom.js";
import { Drafts } from "./drafts.js";
import { ask, closeDialogs, toast } from "./notices.js";
import { SessionList } from "./session-list.js";
import { SessionView } from "./session-view.js";
import { forgetAll } from "./tab-storage.js";
import { counted } from "./wording.js";

// Signing out must work while the service is away, so it waits only this long for unsent files to be removed.
const TIDYING_MS = 5000;
const WAITING = "Waiting for the service. Uploads, messages and removals will go on when it answers.";

/** The page's layout: the list of sessions, beside the open session. */
export class Shell {
  #holdall;
  #access;
  #askForToken;
  #list;
  #drafts;
  #stop = new AbortController();
  #waiting = h("p.waiting", { role: "status" });
  #stage = h("main.stage");
  #menu = iconButton("menu", "Sessions", () => this.#showDrawer(!this.element.classList.contains("drawer")));
  // Kept, so that a session's uploads go on while another is shown.
  #views = new Map();
  #current = null;
  // What the stage shows for want of a session: "loading", "empty" or null.
  #standIn = "loading";

  constructor(holdall, access, askForToken) {
    this.#holdall = holdall;
    this.#access = access;
    this.#askForToken = askForToken;
    this.#drafts = new Drafts(holdall, access);
    this.#list = new SessionList(holdall, {
      onChoose: () => this.#showDrawer(false),
      onRead: () => this.#onListed(),
      onRefused: (error) => askForToken(error.message),
    });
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
        button("Sign out", () => this.#askToSignOut(), { style: "link" }),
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
    this.#showOnly(loading("Loading sessions…"));
    if (sessionInAddress() || access.session || !access.may("admin")) this.route();
    if (access.may("admin")) this.#list.follow(this.#stop.signal);
    // Closing the tab ends its storage and its uploads. A page cannot tell that from a reload.
    const askFirst = (event) => this.#lossesOnLeaving().length && event.preventDefault();
    addEventListener("beforeunload", askFirst, { signal: this.#stop.signal });
  }

  route() {
    const id = sessionInAddress() ?? this.#access.session ?? this.#list.firstId();
    if (id && id === this.#current?.id) return;
    this.#leave();
    this.#standIn = id ? null : "empty";
    this.#showDrawer(false);
    this.#list.select(id);
    document.title = id ? `${id} · Holdall` : "Holdall";
    if (!id) return this.#showEmpty();
    putInAddress(id);
    if (!this.#access.reaches(id)) return this.#showOutOfReach();
    try {
      this.#current = this.#viewOf(id);
    } catch (error) {
      return this.#showOnly(placeholder("alert", "This session cannot be opened", error.message));
    }
    fill(this.#stage, this.#waiting, this.#current.element);
    this.#current.enter(this.#menu);
  }

  showWaiting(error) {
    this.#waiting.textContent = error ? WAITING : "";
  }

  /** Stored drafts stay, for the tenant's next token. */
  stop() {
    this.#leave();
    this.#stop.abort();
    for (const draft of this.#drafts.all()) draft.stop();
  }

  #leave() {
    this.#current?.leave();
    this.#current = null;
  }

  #onListed() {
    if (this.#standIn === "loading" || (this.#standIn === "empty" && this.#list.firstId())) this.route();
  }

  #viewOf(id) {
    if (!this.#views.has(id)) {
      const view = new SessionView(this.#holdall.session(id), this.#drafts.of(id), this.#access, {
        onInfo: (info) => this.#list.update(info),
        onDeleted: () => this.#deletedHere(id),
        onEnded: (error) => this.#ended(view, error),
      });
      this.#views.set(id, view);
    }
    return this.#views.get(id);
  }

  #forget(id) {
    this.#views.get(id)?.cancelUploads();
    this.#views.delete(id);
    this.#drafts.forget(id);
    this.#list.remove(id);
  }

  #deletedHere(id) {
    this.#forget(id);
    toast(`${id} was deleted.`);
    putInAddress(null);
    this.#leave();
    this.route();
  }

  async #ended({ id, wasFound }, error) {
    if (error.status === 401) return this.#askForToken(error.message);
    this.#leave();
    const isMissing = error.code === "session_not_found";
    // The service tells only an admin whether a missing session ever existed.
    const erasure = () => this.#holdall.session(id).erasure({ signal: this.#stop.signal });
    const isDeleted =
      isMissing && (wasFound || (this.#access.may("admin") && (await erasure().catch(() => null))));
    if (isDeleted) this.#forget(id);
    if (this.#current || sessionInAddress() !== id) return;
    closeDialogs({ isMoot: true });
    if (isDeleted)
      return this.#showOnly(
        placeholder("trash", "This session was deleted", "So were its files and messages."),
      );
    const cause = isMissing ? `There is no session ${id}. It may have been deleted.` : error.message;
    const again = button("Try again", () => this.route());
    this.#showOnly(placeholder("alert", "This session cannot be opened", cause, again));
  }

  /** A sentence for each kind of work that is unfinished. */
  #lossesOnLeaving() {
    const drafts = this.#drafts.all();
    const uploads = [...this.#views.values()].reduce((sum, view) => sum + view.uploadsLeft, 0);
    return [
      drafts.some(({ hasUnsent }) => hasUnsent) && "What you have not sent is discarded, with its files.",
      drafts.some(({ outbox }) => outbox[0]?.mayHaveArrived) &&
        "A message that is being sent may still arrive.",
      drafts.some(({ removalsLeft }) => removalsLeft) && "Files that you removed may stay in their session.",
      uploads && `${counted(uploads, "upload")} will be cancelled.`,
    ].filter(Boolean);
  }

  #askToSignOut() {
    const drafts = this.#drafts.all();
    const warnings = this.#lossesOnLeaving();
    if (!warnings.length) return this.#signOut();
    const action = async (signal) => {
      for (const view of this.#views.values()) view.cancelUploads();
      const patience = new Promise((resolve) => setTimeout(resolve, TIDYING_MS));
      await Promise.race([Promise.all(drafts.map((draft) => draft.discardAll())), patience]);
      signal.throwIfAborted();
      const left = drafts.reduce((sum, { removalsLeft }) => sum + removalsLeft, 0);
      this.#signOut(left > 0 && `The service did not answer, so ${counted(left, "unsent file")} may remain.`);
    };
    const text = warnings.join(" ");
    ask({ title: "Sign out?", text, verb: "Discard and sign out", style: "danger", action });
  }

  #signOut(problem) {
    this.#askForToken(problem);
    forgetAll();
  }

  #showOutOfReach() {
    const { session } = this.#access;
    const open = button(`Open ${session}`, () => (location.hash = new URLSearchParams({ session })));
    const cause = "The token is for another one.";
    this.#showOnly(placeholder("lock", "This session cannot be opened", cause, open));
  }

  #showEmpty() {
    const text = this.#access.may("admin")
      ? "A session holds one conversation, its uploads and the files that agents write."
      : "This token cannot list sessions. Add #session=ID to the address.";
    this.#showOnly(placeholder("chat", "No session yet", text, this.#newButton("primary")));
  }

  #showOnly(content) {
    const bar = h("div.bar", {}, this.#menu, h("h1", {}, "Workbench"));
    fill(this.#stage, this.#waiting, h("div.session", {}, bar, content));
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
      action: async (signal) => {
        const settings = { session_id: input.value.trim() || undefined };
        const { id } = await this.#holdall.createSession(settings, { signal });
        location.hash = new URLSearchParams({ session: id });
      },
    });
  }
}
