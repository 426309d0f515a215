// The public names of the service's models. Their fields come from wire.d.ts, which is generated.

import type { components, operations } from "./wire.js";

type Schemas = components["schemas"];
type WithoutNull<Model> = { [Field in keyof Model]: NonNullable<Model[Field]> };

export type Limits = Schemas["Limits"];
export type Config = Schemas["Config"];
export type Erasure = Schemas["Erasure"];
export type SessionInfo = Required<Schemas["SessionInfo"]>;

/** What is absent takes the stack's default. */
export type NewSession = WithoutNull<Omit<Schemas["NewSession"], "limits">> & { limits?: Partial<Limits> };

/** What is absent stays as it is. Null removes a title or metadata, and gives a limit the stack's value. */
export type SessionChange = Partial<Schemas["SessionChange"]>;

export type Attachment = Schemas["Attachment"];
export type Version = Required<Schemas["Version"]>;
export type ChangeType = ArtifactEvent["change_type"];

/** A file that was put at a path of the workspace. The library's writes never make conflict copies. */
export type Written = Omit<Schemas["ChangeResult"], "conflict" | "kept_as">;

export type Message = Required<Schemas["Message"]>;
export type MessageAttachment = Schemas["MessageAttachment"];

/** The library returns an archive only once it is ready, when it has a size, an ETag and a URL. */
export type Archive = WithoutNull<Required<Omit<Schemas["Archive"], "state" | "error">>> & { state: "ready" };

export type Entry = Required<Schemas["Entry"]>;
export type Edited = Required<Schemas["Edited"]>;
export type Match = Required<Schemas["Match"]>;
export type Checkpoint = Schemas["Checkpoint"];
export type HistoryItem = Required<Schemas["HistoryItem"]>;
export type Difference = Schemas["Difference"];
export type Pruned = Required<Schemas["Pruned"]>;
export type Share = Schemas["Share"];
export type Token = Schemas["Token"];
export type PromptFormat = NonNullable<Schemas["NewProjection"]["format"]>;
export type ModelLimits = Partial<Schemas["ModelLimits"]>;

export type ArtifactEvent = Schemas["ArtifactEvent"];
export type PathEvent = Schemas["PathEvent"];
export type MessageSentEvent = Schemas["MessageEvent"];
export type ReplyEvent = Schemas["ReplyEvent"];
export type ErasureEvent = Schemas["ErasureEvent"];
export type ArchiveEvent = Schemas["ArchiveEvent"];
export type SessionEvent = Schemas["SessionEvent"];
export type LogEvent =
  operations["poll_events"]["responses"][200]["content"]["application/json"]["events"][number];

// Without this, a declaration file exports its private types too.
export {};
