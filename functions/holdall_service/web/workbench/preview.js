import { pathOf, sourceOf } from "../client/files.js";
import { formatBytes } from "../client/index.js";
import { button, coalesced, fill, h, placeholder } from "./dom.js";
import { Pane, showFileDialog } from "./file-dialogs.js";
import { fileName } from "./file-name.js";
import { undelete } from "./going-back.js";
import { ask } from "./notices.js";
import { ATTEMPTS, viewerOf } from "./viewers.js";
import { when } from "./wording.js";

const VERSIONS_MS = 200;

/** A dialog with one file: its content at any version, and what can be done with it. It follows the file. */
export class Preview {
  #session;
  #access;
  #isClosed;
  #id;
  #name;
  #path = null;
  #shown;
  #versions = [];
  #listings = 0;
  #isGone = false;
  #dialog;
  #signal;
  #pane;
  #title = h("h2");
  #facts = h("small");
  #news = h("div.line.news", { role: "status" });
  #problem = h("div.line.problem", { role: "alert" });
  #picker = h("span.versions");
  #asPage = button("Open as a page", () => this.#askToShare());
  #foot = h("div.line.foot");
  #listSoon = coalesced(() => this.#listVersions(), VERSIONS_MS);

  constructor(session, access, file, { isClosed }) {
    this.#session = session;
    this.#access = access;
    this.#isClosed = isClosed;
    this.#id = file.attachment_id;
    this.#name = file.name;
    fill(this.#title, fileName(file.source === "workspace" ? file.path : file.name));
    fill(
      this.#foot,
      this.#picker,
      access.may("admin") && button("Erase", () => this.#askToErase(), { style: "quiet", symbol: "trash" }),
      this.#asPage,
      button("Download", () => this.#download(), { style: "primary", symbol: "download" }),
    );
    const body = h("div.viewer");
    ({ dialog: this.#dialog, signal: this.#signal } = showFileDialog({
      title: this.#title,
      facts: this.#facts,
      content: [this.#news, body, this.#problem, this.#foot],
      onChanges: (changes) => this.#follow(changes),
    }));
    this.#pane = new Pane(body, this.#signal, "The file");
    this.#show(file);
    this.#listVersions();
  }

  #show(version) {
    this.#shown = version;
    this.#pane.load((options) => viewerOf(this.#session, version, options));
    this.#describe();
  }

  #follow(changes) {
    const isOwn = ({ file }) => file.attachment_id === this.#id;
    const isPurge = ({ type }) => type === "purged";
    if (changes?.some((each) => isOwn(each) && isPurge(each))) this.#showGone("This file was erased");
    // A purge under a file's later name has no event for this one.
    else if (!changes || changes.some((each) => isOwn(each) || isPurge(each))) this.#listSoon();
  }

  #listVersions() {
    const listing = ++this.#listings;
    return this.#attempt(async () => {
      const versions = await this.#session.versions(this.#id, { signal: this.#signal }).catch((error) => {
        if (error.code !== "attachment_not_found") throw error;
        return [];
      });
      if (listing !== this.#listings || this.#isGone) return;
      this.#versions = versions.reverse();
      if (!versions.some(({ version }) => version === this.#shown.version))
        return this.#showGone(versions.length ? "This version is no longer kept" : "This file was erased");
      const path = pathOf(versions[0]);
      this.#path = sourceOf(path, this.#id) === "workspace" ? path : null;
      if (this.#path) fill(this.#title, fileName(path));
      this.#describe();
    });
  }

  #describe() {
    const { mime_type: type, size, version } = this.#shown;
    const stored = this.#versions.find((each) => each.version === version);
    const facts = [type, formatBytes(size), stored && when(stored.created_at)];
    this.#facts.textContent = facts.filter(Boolean).join(" · ");
    this.#asPage.hidden = type !== "text/html" || !this.#path;
    const hadFocus = [this.#picker, this.#news].some((each) => each.contains(document.activeElement));
    const options = this.#versions.map((each) => h("option", { selected: each === stored }, labelOf(each)));
    const onchange = ({ target }) => this.#show(this.#versions[target.selectedIndex]);
    fill(this.#picker, options.length > 1 && h("select", { "aria-label": "Version", onchange }, options));
    fill(this.#news, this.#newsOf(this.#versions[0]));
    if (hadFocus) this.#picker.firstChild?.focus();
  }

  #newsOf(latest) {
    const by = latest?.node_id ? ` by ${latest.node_id}` : "";
    if (latest?.deleted) {
      const mayRestore = this.#access.may("workspace") && !this.#isClosed;
      return [h("p", {}, `This file was deleted${by}.`), mayRestore && this.#restoreButton(latest)];
    }
    if (!(latest?.version > this.#shown.version)) return null;
    const show = button("Show the latest", () => this.#show(latest));
    return [h("p", {}, `This file has been updated${by} since this version.`), show];
  }

  #restoreButton({ sequence }) {
    const show = (label, disabled) => Object.assign(restore, { textContent: label, disabled });
    const task = async () => {
      show("Restoring…", true);
      await undelete(this.#session, this.#path, sequence, this.#signal).catch((error) => {
        show("Restore", false);
        throw error;
      });
      this.#listSoon();
    };
    const restore = button("Restore", () => this.#attempt(task));
    return restore;
  }

  #showGone(reason) {
    this.#isGone = true;
    fill(this.#title, reason);
    for (const each of [this.#facts, this.#problem, this.#foot]) fill(each);
    fill(this.#news, h("p", {}, "It can no longer be read or downloaded."));
    this.#pane.show(placeholder("trash", "Nothing to show"));
    this.#dialog.querySelector("button").focus();
  }

  async #attempt(task) {
    try {
      await task();
    } catch (error) {
      if (this.#isGone) return;
      const again = () => {
        fill(this.#problem);
        this.#attempt(task);
      };
      fill(this.#problem, h("p", {}, error.message), error.transient && button("Try again", again));
    }
  }

  #download() {
    const options = { version: this.#shown.version, attempts: ATTEMPTS };
    fill(this.#problem);
    this.#attempt(() => this.#session.download(this.#id, options));
  }

  #askToErase() {
    ask({
      title: `Erase ${this.#name}?`,
      text: "Every version is erased for good, also from messages and archives.",
      verb: "Erase",
      style: "danger",
      action: async (signal) => {
        await this.#session.purge(this.#id, { signal });
        this.#dialog.close();
      },
    });
  }

  #askToShare() {
    const names = this.#path.split("/");
    const [name, folder] = [names.pop(), names.join("/")];
    const { version } = this.#shown;
    // An old version is served with its folder as that was just before the page was replaced.
    const next = this.#versions.findLast(
      (each) => each.version > version || (each.deleted && each.version === version),
    );
    const reach = folder ? `the folder ${folder}` : "every file of this session, uploads included";
    ask({
      title: `Open ${name} as a page?`,
      text: `It runs in a sandbox, in a new tab. For up to an hour, its scripts and anyone with its link can read ${reach}.`,
      verb: "Open",
      action: async (signal) => {
        // Opened at once, since a browser allows a new tab only straight after a click.
        const tab = window.open();
        if (!tab) throw new Error("The browser blocked the new tab. Allow pop-ups for this page.");
        tab.opener = null;
        // It starts with a copy of this tab's token and drafts, which signing out here would leave behind.
        tab.sessionStorage.clear();
        try {
          const { url } = await this.#session.share(folder, { at: next && next.sequence - 1, signal });
          tab.location = new URL(encodeURIComponent(name), url);
        } catch (error) {
          tab.close();
          throw error;
        }
      },
    });
  }
}

const labelOf = ({ version, deleted, node_id: node, created_at: createdAt }) =>
  [`Version ${version}`, deleted && "deleted", node, when(createdAt)].filter(Boolean).join(" · ");
