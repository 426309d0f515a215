import { formatBytes } from "../client/index.js";
import { DeletedFiles } from "./deleted-files.js";
import { button, coalesced, fill, h, iconButton, loading, placeholder } from "./dom.js";
import { DownloadAll } from "./download-all.js";
import { acceptDrops, picker } from "./intake.js";
import { kindOf } from "./kinds.js";
import { Marks } from "./marks.js";
import { announce } from "./notices.js";
import { Tray } from "./tray.js";
import { Tree } from "./tree.js";
import { counted, folded } from "./wording.js";

const DRAW_MS = 60;
const ANNOUNCE_MS = 3000;
const isKind =
  (...kinds) =>
  ({ file }) =>
    kinds.includes(kindOf(file.mime_type));
const FILTERS = {
  "All files": () => true,
  Changed: ({ mark }) => Boolean(mark),
  Uploads: ({ file }) => file.source === "upload",
  Workspace: ({ file }) => file.source === "workspace",
  Images: isKind("image"),
  Text: isKind("text"),
  PDFs: ({ file }) => file.mime_type === "application/pdf",
  "Audio and video": isKind("audio", "video"),
  Deleted: () => true,
};

export class FilesPanel {
  takesFiles = false;
  #access;
  #tray;
  #tree;
  #files = null;
  #fileBytes = null;
  #unannounced = 0;
  #marks;
  #deleted;
  #closedFolders = new Set();
  // A search starts with every folder open, and leaves the others as they were.
  #closedInSearch = new Set();
  #drawSoon = coalesced(() => this.#draw(), DRAW_MS);
  #announceSoon = coalesced(() => this.#announceChanges(), ANNOUNCE_MS);
  #fileInput = picker(this, { "aria-label": "Files to add" });
  #folderInput = picker(this, { "aria-label": "Folder to add", webkitdirectory: true });
  #addFiles = iconButton("upload", "Add files", () => this.#fileInput.click());
  #addFolder = iconButton("folder", "Add a folder", () => this.#folderInput.click());
  #download;
  #isClosed = false;
  #search = h("input", {
    type: "search",
    placeholder: "Filter by path",
    "aria-label": "Filter by path",
    oninput: coalesced(() => this.#refilter(), DRAW_MS),
  });
  #filter = h(
    "select",
    { "aria-label": "Show", onchange: () => this.#chooseFilter() },
    Object.keys(FILTERS).map((name) => h("option", {}, name)),
  );
  #state = h("div.state", {}, loading("Loading files…"));
  #count = h("span.count");
  #clearMarks = button("Clear marks", () => this.#clear(), { style: "link" });

  constructor(session, access, open) {
    this.#access = access;
    this.#tray = new Tray(session);
    this.#marks = new Marks(session, access, this.#drawSoon);
    this.#deleted = new DeletedFiles(session, this.#drawSoon);
    this.#download = new DownloadAll(session, () => this.#tray.uploadsLeft);
    const onToggle = (folder) => {
      if (!this.#closed.delete(folder)) this.#closed.add(folder);
      this.#draw();
    };
    this.#tree = new Tree({ onOpen: open, onToggle });
    this.#tree.show([]);
    this.#clearMarks.hidden = this.#addFiles.hidden = this.#addFolder.hidden = true;
    this.element = h(
      "section.files",
      { "aria-labelledby": "files-heading" },
      h(
        "div.line.head",
        {},
        h("h2", { id: "files-heading" }, "Files"),
        this.#addFiles,
        this.#addFolder,
        this.#download.button,
      ),
      this.#fileInput,
      this.#folderInput,
      this.#download.status,
      h("div.line.filters", {}, this.#search, this.#filter),
      this.#tree.element,
      this.#state,
      this.#tray.element,
      h("div.line.foot", {}, this.#count, this.#clearMarks),
    );
    acceptDrops(this.element, "Drop files or folders", this);
    if (access.may("upload")) this.#tray.showInterrupted();
  }

  get tray() {
    return this.#tray;
  }

  configure({ state, limits }) {
    this.#isClosed = state !== "open";
    this.takesFiles = state === "open" && this.#access.may("upload");
    this.#fileBytes = limits.file_bytes;
    this.#addFiles.hidden = !this.takesFiles;
    this.#addFolder.hidden = !this.takesFiles || !this.#access.may("workspace");
    this.#drawSoon();
  }

  add(found) {
    this.#tray.add(found);
  }

  /** `cursor` is the point that `files` shows. */
  show(files, changes, { cursor, signal }) {
    this.#files = files;
    this.#deleted.follow(changes, signal);
    if (this.#showsDeleted) this.#deleted.load();
    if (!changes) {
      this.#marks.reset(files, cursor, signal);
      return this.#draw();
    }
    this.#marks.follow(changes, cursor);
    this.#unannounced += changes.length;
    this.#announceSoon();
    this.#drawSoon();
  }

  #announceChanges() {
    if (this.element.isConnected) announce(`${counted(this.#unannounced, "file")} changed.`);
    this.#unannounced = 0;
  }

  #clear() {
    this.#marks.clear();
    this.#draw();
    this.#tree.element.focus();
  }

  get #words() {
    return folded(this.#search.value.trim());
  }

  get #closed() {
    return this.#words ? this.#closedInSearch : this.#closedFolders;
  }

  get #showsDeleted() {
    return this.#filter.value === "Deleted";
  }

  #chooseFilter() {
    if (this.#showsDeleted) this.#deleted.load();
    this.#refilter();
  }

  #refilter() {
    this.#closedInSearch.clear();
    this.#tree.rewind();
    this.#draw();
  }

  #draw() {
    if (!this.#files) return;
    const words = this.#words;
    const filter = FILTERS[this.#filter.value];
    const accepts = (leaf) => leaf.searchText.includes(words) && filter(leaf);
    const { model } = this.#showsDeleted ? this.#deleted : this.#marks;
    const { rows, count } = model.rows(accepts, this.#closed);
    const isFiltered = Boolean(words) || this.#filter.selectedIndex > 0;
    const all = counted(this.#files.size, "file");
    const unlisted = this.#showsDeleted && this.#deleted.notice();
    fill(this.#state, unlisted || (!rows.length && this.#nothing(isFiltered)));
    this.#tree.show(rows);
    this.#count.textContent = isFiltered ? `${count.toLocaleString("en")} of ${all}` : all;
    if (this.#showsDeleted) this.#count.textContent = counted(count, "deleted file");
    this.#clearMarks.hidden = !model.markCount;
    // After `clean_on_close`, the closing archive has files that the listing lacks.
    this.#download.button.disabled = !this.#files.size && !this.#isClosed;
  }

  #nothing(isFiltered) {
    if (isFiltered) return placeholder("file", "No file matches", "Change the filters to see more.");
    const invitation =
      this.takesFiles && `Drop files or folders here, up to ${formatBytes(this.#fileBytes)} a file.`;
    return placeholder("folder", "No files", invitation);
  }
}
