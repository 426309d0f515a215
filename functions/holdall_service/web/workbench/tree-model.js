const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const inOrder = (a, b) => Boolean(a.file) - Boolean(b.file) || byName(a.name, b.name);

let nextKey = 0;
const newFolder = (name, parent) => ({
  key: nextKey++,
  name,
  parent,
  isOpen: true,
  folders: new Map(),
  children: [],
  isTidy: true,
});

/** The files as folders, with a mark on each that has changed. A change updates only its own path. */
export class TreeModel {
  #root = newFolder("", null);
  #leaves = new Map();
  #marked = new Set();

  get markCount() {
    return this.#marked.size;
  }

  reset(files) {
    for (const [id, leaf] of this.#leaves) if (!files.has(id)) this.#remove(leaf);
    this.clearMarks();
    for (const file of files.values()) this.#put(file);
  }

  /** A deleted file stays, struck out, until the marks are cleared. A purged one goes at once. */
  apply({ type, file }) {
    if (type === "purged") return this.#remove(this.#leaves.get(file.attachment_id));
    const leaf = this.#put(file);
    leaf.mark = type;
    this.#marked.add(leaf);
  }

  clearMarks() {
    for (const leaf of this.#marked) {
      if (leaf.mark === "deleted") this.#remove(leaf);
      leaf.mark = null;
    }
    this.#marked.clear();
  }

  /** The rows to show, in order, and how many files `accepts` takes. */
  rows(accepts, { openAll }) {
    const rows = [];
    const visit = (folder, level) => {
      if (!folder.isTidy) {
        folder.children = folder.children.filter((child) => !child.isRemoved).sort(inOrder);
        folder.isTidy = true;
      }
      const siblings = [];
      folder.count = 0;
      folder.hasMarks = false;
      for (const node of folder.children) {
        if (node.file && !accepts(node)) continue;
        const row = { node, level, siblings, position: siblings.length + 1, isOpen: openAll || node.isOpen };
        const below = rows.push(row);
        if (!node.file) visit(node, level + 1);
        if (!node.file && rows.length === below) {
          rows.pop();
          continue;
        }
        if (!node.file && !row.isOpen) rows.length = below;
        siblings.push(node);
        folder.count += node.file ? Number(node.mark !== "deleted") : node.count;
        folder.hasMarks ||= Boolean(node.mark) || node.hasMarks;
      }
    };
    visit(this.#root, 1);
    return { rows, count: this.#root.count };
  }

  #put(file) {
    let leaf = this.#leaves.get(file.attachment_id);
    if (!leaf) {
      // Each upload has a folder of its own, named by its id, which would only be noise here.
      const names = file.source === "upload" ? ["attachments", file.name] : file.path.split("/");
      const name = names.pop();
      leaf = { key: nextKey++, name, parent: names.reduce(folderIn, this.#root), mark: null };
      adopt(leaf);
      this.#leaves.set(file.attachment_id, leaf);
      leaf.searchText = [...names, name].join("/").toLowerCase();
    }
    leaf.file = file;
    return leaf;
  }

  #remove(leaf) {
    if (!leaf) return;
    this.#leaves.delete(leaf.file.attachment_id);
    this.#marked.delete(leaf);
    leaf.isRemoved = true;
    leaf.parent.isTidy = false;
  }
}

function folderIn(parent, name) {
  if (!parent.folders.has(name)) parent.folders.set(name, adopt(newFolder(name, parent)));
  return parent.folders.get(name);
}

function adopt(node) {
  node.parent.children.push(node);
  node.parent.isTidy = false;
  return node;
}
