import { paced } from "./pacing.js";

/**
 * The files of a drop, a paste or an <input>, with folders walked. A loose file has a null `path`.
 * Call it inside the event's handler: a browser empties the transfer afterwards.
 */
export async function filesFrom(source, { skip = () => false } = {}) {
  const found = source.items
    ? [...source.items]
        .filter((item) => item.kind === "file")
        .map((item) => {
          const entry = item.webkitGetAsEntry?.();
          return entry?.isDirectory ? walk(entry, entry.name, skip) : loose(item.getAsFile());
        })
    : [...source.files].map((file) => (file.webkitRelativePath ? picked(file, skip) : loose(file)));
  return (await Promise.all(found)).flat();
}

const loose = (file) => (file ? [{ file, path: null }] : []);

function picked(file, skip) {
  const names = file.webkitRelativePath.split("/");
  const skipped = names.some((_, depth) =>
    skip(names.slice(0, depth + 1).join("/"), { isFolder: depth < names.length - 1 }),
  );
  return skipped ? [] : [{ file, path: file.webkitRelativePath }];
}

async function walk(folder, path, skip) {
  if (skip(path, { isFolder: true })) return [];
  const children = (await entriesOf(folder)).map((entry) => ({ entry, path: `${path}/${entry.name}` }));
  const files = children.filter((child) => child.entry.isFile && !skip(child.path, { isFolder: false }));
  const found = [
    await paced(files, async (child) => ({ file: await fileOf(child.entry), path: child.path })),
  ];
  for (const child of children) {
    if (child.entry.isDirectory) found.push(await walk(child.entry, child.path, skip));
  }
  return found.flat();
}

const fileOf = (entry) => new Promise((resolve, reject) => entry.file(resolve, reject));

async function entriesOf(folder) {
  const reader = folder.createReader();
  const entries = [];
  // A reader gives about a hundred entries a call, and none when it is done.
  for (;;) {
    const some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!some.length) return entries;
    entries.push(...some);
  }
}
