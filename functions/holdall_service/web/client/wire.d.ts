// What the service sends, under the names that its HTTP API uses.

export interface Limits {
  file_bytes: number;
  session_bytes: number;
  session_files: number;
  message_image_bytes: number;
  message_file_bytes: number;
  message_text_bytes: number;
  message_images: number;
  message_attachments: number;
}

export interface Config {
  ws_url: string;
  limits: Limits;
  version: string;
}

export interface NewSession {
  session_id?: string;
  limits?: Partial<Limits>;
  idle_seconds?: number;
  clean_on_close?: boolean;
  retention_days?: number;
}

export interface SessionInfo {
  session_id: string;
  state: "open" | "closed" | "deleted";
  created_at: number;
  closed_at: number | null;
  idle_seconds: number;
  clean_on_close: boolean;
  retention_days: number;
  last_sequence: number;
  files: number;
  versions: number;
  bytes: number;
  pending_uploads: number;
  pending_bytes: number;
  limits: Limits;
}

export interface Attachment {
  attachment_id: string;
  name: string;
  mime_type: string;
  size: number;
  sha256: string;
}

export type ChangeType = "created" | "updated" | "deleted";

/** A file that was put at a path of the workspace. */
export interface Written {
  path: string;
  attachment_id: string;
  version: number;
  /** Null if the path already had these bytes. */
  change_type: ChangeType | null;
}

export interface Version extends Attachment {
  version: number;
  local_path: string;
  executable: boolean;
  sequence: number;
  created_at: number;
  node_id: string | null;
  deleted: boolean;
}

export interface MessageAttachment extends Attachment {
  version: number;
  kind: "image" | "audio" | "video" | "file";
  removed: boolean;
}

export interface Message {
  message_id: string;
  sequence: number;
  created_at: number;
  text: string;
  attachments: MessageAttachment[];
  workflow: string | null;
}

export interface Archive {
  archive_id: string;
  state: "ready";
  sequence: number;
  progress: number;
  closing: boolean;
  size: number;
  etag: string;
  url: string;
}

interface Numbered {
  event_id: string;
  sequence: number;
  created_at: number;
}

export interface ArtifactEvent extends Numbered {
  type: "artifact";
  change_type: ChangeType;
  node_id: string | null;
  attachment_id: string;
  version: number;
  file_name: string;
  relative_path: string;
  workspace_path: string;
  mime_type: string;
  size: number;
  sha256: string;
  executable: boolean;
  purged: boolean;
  extra: Record<string, unknown>;
}

export interface PathEvent extends Numbered {
  type: "link" | "folder";
  change_type: ChangeType;
  node_id: string | null;
  attachment_id: string;
  version: number;
  relative_path: string;
  /** Where a link leads. */
  target: string | null;
}

export interface MessageSentEvent extends Numbered {
  type: "message";
  message_id: string;
  /** Null if it is long: fetch the message. */
  text: string | null;
  attachments: { attachment_id: string; version: number }[];
}

export interface ArchiveEvent extends Numbered {
  type: "archive";
  archive_id: string;
  state: "ready" | "failed";
  archive_sequence: number;
  closing: boolean;
}

export interface SessionEvent extends Numbered {
  type: "session";
  state: SessionInfo["state"];
}

export type LogEvent = ArtifactEvent | PathEvent | MessageSentEvent | ArchiveEvent | SessionEvent;
