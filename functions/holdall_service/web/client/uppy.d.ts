import type { BasePlugin, Body, Meta, PluginOpts, Uppy, UppyFile } from "@uppy/core";
import type { Session, UploadOptions } from "./index.js";

export interface HoldallUploaderOptions<M extends Meta = Meta, B extends Body = Body> extends PluginOpts {
  session: Session;
  /** What to say of each file, such as its `purpose` or `path`. */
  uploadOptions?: (
    file: UppyFile<M, B>,
  ) => Omit<UploadOptions<never>, "onChange" | "signal"> & { path?: string };
}

/** A finished file's `response.body` is its `Attachment`, or its `Written` if it was given a `path`. */
export default class HoldallUploader<M extends Meta, B extends Body> extends BasePlugin<
  HoldallUploaderOptions<M, B>,
  M,
  B
> {
  constructor(uppy: Uppy<M, B>, opts: HoldallUploaderOptions<M, B>);
}
