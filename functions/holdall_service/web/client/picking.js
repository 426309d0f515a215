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
  const skipped = names.some((_, depth) => skip(names.slice(0, depth + 1).join("/")));
  return skipped ? [] : [{ file, path: file.webkitRelativePath }];
}

async function walk(entry, path, skip) {
  if (skip(path)) return [];
  if (entry.isFile) return [{ file: await new Promise((...settle) => entry.file(...settle)), path }];
  const reader = entry.createReader();
  const found = [];
  // A reader gives about a hundred entries a call, and none when it is done.
  for (let some; (some = await new Promise((...settle) => reader.readEntries(...settle))).length; ) {
    found.push(await Promise.all(some.map((child) => walk(child, `${path}/${child.name}`, skip))));
  }
  return found.flat(2);
}
