import { HoldallError } from "./errors.js";

const CAPABILITIES = { resumableUploads: true, individualCancellation: true };

/**
 * An Uppy uploader: `uppy.use(HoldallUploader, { session })`.
 *
 * It does not extend Uppy's BasePlugin: `npm install <path>` links to this folder, from where
 * the app's copy of @uppy/core cannot be imported.
 */
export default class HoldallUploader {
  type = "uploader";
  #uploads = new Map();
  #capabilitiesBefore;
  #listeners = {
    "file-removed": (file) => this.#cancel(file.id),
    "cancel-all": () => this.#cancelAll(),
    "upload-pause": (file, isPaused) => this.#uploads.get(file.id)?.[isPaused ? "pause" : "resume"](),
    "pause-all": () => this.#uploads.forEach((upload) => upload.pause()),
    "resume-all": () => this.#uploads.forEach((upload) => upload.resume()),
  };

  constructor(uppy, opts) {
    if (!opts?.session) throw new TypeError("HoldallUploader needs a session: holdall.session(id).");
    this.uppy = uppy;
    this.opts = opts;
    this.id = opts.id ?? "HoldallUploader";
  }

  install() {
    this.#capabilitiesBefore = this.uppy.getState().capabilities;
    this.uppy.setState({ capabilities: { ...this.#capabilitiesBefore, ...CAPABILITIES } });
    this.uppy.addUploader(this.#uploadAll);
    for (const [event, listener] of Object.entries(this.#listeners)) this.uppy.on(event, listener);
  }

  uninstall() {
    this.#cancelAll();
    for (const [event, listener] of Object.entries(this.#listeners)) this.uppy.off(event, listener);
    this.uppy.removeUploader(this.#uploadAll);
    this.uppy.setState({ capabilities: this.#capabilitiesBefore });
  }

  setOptions(changed) {
    this.opts = { ...this.opts, ...changed };
  }

  // Uppy calls this on every plugin, for those that draw.
  update() {}

  #uploadAll = async (fileIds) => {
    const files = this.uppy.getFilesByIds(fileIds).filter((file) => file && !file.error);
    const unsent = files.filter((file) => !file.progress.uploadComplete);
    this.uppy.emit("upload-start", unsent);
    await Promise.all(unsent.map((file) => this.#upload(file)));
  };

  async #upload(file) {
    const current = () => this.uppy.getFile(file.id);
    if (!current()) return;
    try {
      const upload = this.#uploads.get(file.id) ?? this.#begin(file);
      const body = await upload.retry();
      this.#uploads.delete(file.id);
      if (current()) this.uppy.emit("upload-success", current(), { status: 200, body });
    } catch (error) {
      if (current()) this.uppy.emit("upload-error", current(), error);
    }
  }

  #begin(file) {
    if (file.isRemote) {
      throw new HoldallError(
        "bad_request",
        "Files from Companion are not in the browser, so cannot be sent.",
      );
    }
    const upload = this.opts.session.upload(file.data, {
      name: file.meta.name ?? file.name,
      ...this.opts.uploadOptions?.(file),
      onChange: ({ state, loaded, size }) => {
        const current = this.uppy.getFile(file.id);
        if (!current || (state !== "sending" && state !== "verifying")) return;
        const { uploadStarted } = current.progress;
        this.uppy.emit("upload-progress", current, {
          uploadStarted,
          bytesUploaded: loaded,
          bytesTotal: size,
        });
      },
    });
    this.#uploads.set(file.id, upload);
    return upload;
  }

  #cancel(fileId) {
    this.#uploads.get(fileId)?.cancel();
    this.#uploads.delete(fileId);
  }

  #cancelAll() {
    for (const fileId of this.#uploads.keys()) this.#cancel(fileId);
  }
}
