// A listing's records and the log's events, in one shape.

/** An upload is under its own id. Anything else under `attachments/` is the workspace's. */
export const sourceOf = (path, id) => (path.startsWith(`attachments/${id}/`) ? "upload" : "workspace");

/** A record's or a version's `local_path` starts with the workspace's own folder. */
export const pathOf = ({ local_path: path }) => path.slice(path.indexOf("/") + 1);

function fileOf(path, name, nodeId, { attachment_id, mime_type, size, sha256, version }) {
  const source = sourceOf(path, attachment_id);
  const node_id = source === "workspace" ? (nodeId ?? null) : null;
  return { attachment_id, name, path, mime_type, size, sha256, version, source, node_id };
}

export const fileOfRecord = ({ ref, extra }) => fileOf(pathOf(ref), ref.name, extra.node_id, ref);

export const fileOfEvent = (event) => fileOf(event.relative_path, event.file_name, event.node_id, event);
