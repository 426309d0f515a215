import type { Files, SessionHistory } from "./history.js";
import type {
  Archive,
  Attachment,
  ChangeType,
  Config,
  Erasure,
  Limits,
  LogEvent,
  Message,
  ModelLimits,
  NewSession,
  PromptFormat,
  SessionChange,
  SessionInfo,
  Token,
  Version,
  Written,
} from "./models.js";

export type * from "./history.js";
export type * from "./models.js";

export interface Abortable {
  signal?: AbortSignal;
}

export interface HoldallOptions {
  url: string | URL;
  /** A function is called at first use, and again whenever its token is refused. */
  token: string | (() => string | Promise<string>);
  /** PUTs in flight, over all uploads. Default 5. */
  parallel?: number;
  /** `attempts` counts failures in a row. Defaults: 10, 250 and 15,000. */
  retries?: { attempts?: number; firstPauseMs?: number; longestPauseMs?: number };
  /** Gets the error when calls begin to wait for the service, and null when none waits any more. */
  onWaiting?: (error: HoldallError | null) => void;
}

export class Holdall {
  constructor(options: HoldallOptions);
  /** Makes no request. */
  session(id: string): Session;
  createSession(settings?: NewSession, options?: Abortable): Promise<Session>;
  /** By id, unless `order` asks for the most recently active first. */
  sessions(options?: Abortable & { order?: "id" | "activity" }): AsyncGenerator<SessionInfo, void>;
  /** Asks the service for a narrower token. A null `session` means every session that this one reaches. */
  createToken(
    options: Abortable & { session: string | null; scope?: string; ttlSeconds?: number },
  ): Promise<Token>;
  config(options?: Abortable): Promise<Config>;
}

export class HoldallError extends Error {
  constructor(
    code: string,
    message: string,
    options?: { status?: number; transient?: boolean; limit?: string; item?: number; cause?: unknown },
  );
  readonly code: string;
  /** The HTTP status, or 0. */
  readonly status: number;
  /** Whether the same call may work later. */
  readonly transient: boolean;
  /** The name of the limit that would be passed, such as `session_bytes`. */
  readonly limit: string | null;
  /** The zero-based place, in the refused request's list, of the item at fault. */
  readonly item: number | null;
}

export interface Session extends SessionHistory {
  readonly id: string;
  readonly files: Files;
  info(options?: Abortable): Promise<SessionInfo>;
  update(change: SessionChange, options?: Abortable): Promise<SessionInfo>;
  close(options?: Abortable): Promise<SessionInfo>;
  delete(options?: Abortable): Promise<void>;

  /** Puts the file at a path of the workspace, which needs the `workspace` scope. */
  upload(file: Uploadable, options: UploadOptions<Written> & { path: string }): Upload<Written>;
  /** Starts at once. Uploads that are started together share their requests. */
  upload(file: Uploadable, options?: UploadOptions<Attachment> & { path?: null }): Upload<Attachment>;
  upload(
    file: Uploadable,
    options: UploadOptions<Attachment | Written> & { path: string | null },
  ): Upload<Attachment | Written>;
  /** What an earlier page left unfinished. Each resumes when its file is uploaded again. */
  interruptedUploads(options?: Abortable): Promise<InterruptedUpload[]>;
  /** The large uploads that this browser's other tabs are sending. */
  uploadsInOtherTabs(options?: Abortable): Promise<InterruptedUpload[]>;
  /** Refuses one that another tab is sending, with `upload_running`. */
  cancelUpload(uploadId: string, options?: Abortable): Promise<void>;

  list(options?: Abortable): Promise<{ files: SessionFile[]; cursor: number }>;
  subscribe(options?: SubscribeOptions): Subscription;

  /** A URL for an `<img>`, `<video>` or `<a>`, which lasts 15 minutes. */
  link(attachmentId: string, options?: Abortable & { version?: number; download?: boolean }): Promise<string>;
  /** Like `link`, for a small copy of an image. `size` is its longest side, 512 by default. */
  thumbnail(
    attachmentId: string,
    options?: Abortable & { size?: 128 | 512 | 1024; version?: number },
  ): Promise<string>;
  /** The bytes, or the first `maxBytes` of them. */
  read(
    attachmentId: string,
    options?: Abortable & { version?: number; maxBytes?: number; attempts?: number },
  ): Promise<Blob>;
  /** Hands the file to the browser's downloads. `attempts` overrides that of `retries`. */
  download(
    attachmentId: string,
    options?: Abortable & { version?: number; attempts?: number },
  ): Promise<void>;
  versions(attachmentId: string, options?: Abortable): Promise<Version[]>;
  /** How far a deleted session's erasure is. Needs `admin`. */
  erasure(options?: Abortable): Promise<Erasure>;
  /** Erases every version. */
  purge(attachmentId: string, options?: Abortable): Promise<void>;

  send(text: string, options?: SendOptions): Promise<Message>;
  /** Oldest first, from the one after the sequence `after`. The user's alone, unless `role` says otherwise. */
  messages(
    options?: Abortable & { after?: number; role?: Message["role"] | "all" },
  ): AsyncGenerator<Message, void>;
  message(messageId: string, options?: Abortable): Promise<Message>;
  eraseMessage(messageId: string, options?: Abortable): Promise<void>;
  /** The conversation as a provider's turns. Name that SDK's type of a turn as `Turn`. */
  prompt<Turn = { role: "user" | "assistant"; content: any }>(options?: PromptOptions): Promise<Turn[]>;

  archive(options?: ArchiveOptions): Promise<Archive>;
  downloadArchive(options?: ArchiveOptions & { attempts?: number }): Promise<Archive>;
}

export type Uploadable = Blob | ArrayBuffer | ArrayBufferView;

export interface UploadOptions<Result> extends Abortable {
  name?: string;
  /** Checks the file against a message's limits before a byte is sent. */
  purpose?: "message";
  description?: string;
  extra?: Record<string, unknown>;
  /** With `path`: who made the change. */
  nodeId?: string;
  /** Called for each change of state, progress or outage. */
  onChange?: (upload: Upload<Result>) => void;
}

export type UploadState =
  "waiting" | "hashing" | "sending" | "verifying" | "paused" | "done" | "failed" | "cancelled";

export interface Upload<Result = Attachment> {
  readonly file: Blob;
  readonly name: string;
  readonly size: number;
  readonly loaded: number;
  /** From 0 to 1. */
  readonly progress: number;
  /** For `cancelUpload`, once the service has begun the upload. */
  readonly id: string | null;
  readonly state: UploadState;
  readonly error: HoldallError | null;
  /** The failure that it is waiting out, while the service or the bucket cannot be reached. */
  readonly outage: HoldallError | null;
  readonly result: Result | null;
  /** Rejects if it fails or is cancelled, and waits through a pause. */
  readonly done: Promise<Result>;
  /** Starts no more parts. Those nearest their end finish, so that progress is kept. */
  pause(): void;
  resume(): void;
  /** After a failure, sends what is missing. Gives the new `done`. */
  retry(): Promise<Result>;
  /** Stops at once, and resolves when the service has been told. */
  cancel(): Promise<void>;
}

export interface InterruptedUpload {
  upload_id: string;
  name: string;
  size: number;
  loaded: number;
  purpose: "message" | "workspace" | null;
  path: string | null;
}

export interface SessionFile extends Attachment {
  /** Within the workspace. An upload is at `attachments/<id>/<name>`. */
  path: string;
  version: number;
  source: "upload" | "workspace";
  node_id: string | null;
}

export interface FileChange {
  /** A purged file has only its id. */
  type: ChangeType | "purged";
  file: SessionFile;
}

export type ConnectionState = "connecting" | "live" | "polling" | "reconnecting" | "closed";

export interface SubscribeOptions extends Abortable {
  /** Called with the listing, when `changes` is null, and after each run of changes. */
  onFiles?: (files: ReadonlyMap<string, SessionFile>, changes: FileChange[] | null) => void;
  /** Every event after the listing, once and in order. */
  onEvent?: (event: LogEvent) => void;
  /** `closed` has an error if the service ended it, as for a deleted session. */
  onState?: (state: ConnectionState, error: HoldallError | null) => void;
  /** `auto`, the default, uses the socket, and long-polls while that fails. */
  transport?: "auto" | "poll";
  heartbeatMs?: number;
}

export interface Subscription {
  /** By attachment id. It is one map, changed in place. */
  readonly files: ReadonlyMap<string, SessionFile>;
  readonly cursor: number | null;
  readonly state: ConnectionState;
  readonly error: HoldallError | null;
  /** Resolves with the first listing. */
  readonly ready: Promise<Subscription>;
  close(): void;
}

export interface SendOptions extends Abortable {
  /** Each at its present version, unless `pinVersions`. */
  attachments?: (string | { attachment_id: string | null; version?: number })[];
  /** Cites each attachment that has a `version` at that version. By default only an assistant's message does. */
  pinVersions?: boolean;
  /** `assistant` needs the `workspace` scope. */
  role?: Message["role"];
  /** The user's message that an assistant's answers. */
  replyTo?: string | Message;
  workflow?: string;
  /** Give the same key to send again, without a duplicate, after a call that failed. */
  idempotencyKey?: string;
}

export interface PromptOptions extends Abortable {
  /** Default: the latest that fit. */
  messages?: (string | Message)[];
  /** Default `openai-chat`. */
  format?: PromptFormat;
  vision?: boolean;
  documents?: boolean;
  /** Where the agent's sandbox has pulled the workspace. Default `/workspace`. */
  root?: string;
  limits?: ModelLimits;
}

export interface ArchiveOptions extends Abortable {
  prefix?: string;
  includeExt?: string[];
  includeMime?: string[];
  /** How far the build has come, from 0 to 1. */
  onProgress?: (progress: number) => void;
}

/** The files of a drop, a paste or an `<input>`, with folders walked. Call it inside the event's handler. */
export function filesFrom(
  source: DataTransfer | HTMLInputElement,
  options?: { skip?: (path: string, entry: { isFolder: boolean }) => boolean },
): Promise<{ file: File; path: string | null }[]>;

/** Why the service would refuse this message, as a sentence, or null. */
export function messageProblem(
  limits: Limits,
  message: { text?: string; files?: (File | Attachment)[] },
): string | null;

export function formatBytes(bytes: number): string;
