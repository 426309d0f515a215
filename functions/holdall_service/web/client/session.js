import { fetchLink } from "./api.js";
import { fromProblem, HoldallError, ignoring, notify } from "./errors.js";
import { fileOfRecord } from "./files.js";
import { SessionHistory } from "./history.js";
import { Files } from "./paths.js";
import { prompt } from "./prompt.js";
import { Backoff, PollingPace } from "./retries.js";
import { save } from "./saving.js";
import { Subscription } from "./subscription.js";
import { Upload } from "./upload.js";
import { Uploader } from "./uploader.js";

export class Session extends SessionHistory {
  #api;
  #route;
  #uploader;

  constructor(api, id, slots, sessionOf) {
    if (typeof id !== "string" || !/^[\w-]{1,128}$/.test(id)) {
      throw new HoldallError("invalid_session_id", "A session id is 1 to 128 letters, digits, _ or -.");
    }
    const route = `/sessions/${id}`;
    super(api, route, sessionOf);
    this.id = id;
    this.#api = api;
    this.#route = route;
    this.#uploader = new Uploader(api, id, slots);
    this.files = new Files(api, route, this.#uploader);
  }

  info({ signal } = {}) {
    return this.#api.get(this.#route, { signal });
  }

  update(change, { signal } = {}) {
    return this.#api.patch(this.#route, change, { signal });
  }

  close({ signal } = {}) {
    return this.#api.post(`${this.#route}/close`, {}, { signal });
  }

  async delete({ signal } = {}) {
    await this.#api.delete(this.#route, { signal });
    this.#uploader.journal.clear();
  }

  erasure({ signal } = {}) {
    return this.#api.get(`${this.#route}/erasure`, { signal });
  }

  upload(file, options = {}) {
    return new Upload(this.#uploader, file, options);
  }

  /** Uploads that an earlier page left unfinished. Each resumes when its file is uploaded again. */
  interruptedUploads({ signal } = {}) {
    return this.#uploader.unfinished({ running: false, signal });
  }

  uploadsInOtherTabs({ signal } = {}) {
    return this.#uploader.unfinished({ running: true, signal });
  }

  async cancelUpload(uploadId, { signal } = {}) {
    await this.#uploader.refuseIfRunningElsewhere(uploadId);
    await this.#uploader.cancel(uploadId, signal);
  }

  async list(options) {
    const { attachments, cursor } = await this.#api.get(`/uploads/${this.id}`, options);
    return { files: Object.values(attachments).map(fileOfRecord), cursor };
  }

  subscribe(options = {}) {
    return new Subscription(this.#api, this, options);
  }

  async link(attachmentId, options) {
    return (await this.#meta(attachmentId, options)).url;
  }

  async thumbnail(attachmentId, { size, version, signal } = {}) {
    const route = `${this.#artifact(attachmentId)}/thumbnail`;
    return (await this.#api.get(route, { query: { size, version }, signal, isLong: true })).url;
  }

  read(attachmentId, { version, maxBytes = Infinity, signal, attempts } = {}) {
    const attempt = async () => {
      const { url, size } = await this.#meta(attachmentId, { version, signal, attempts: 1 });
      if (maxBytes < 1) return new Blob();
      const headers = size > maxBytes ? { Range: `bytes=0-${maxBytes - 1}` } : {};
      return fetchLink(url, { headers, signal });
    };
    return this.#api.retrying(attempt, { signal, attempts });
  }

  download(attachmentId, { version, signal, attempts } = {}) {
    const link = () => this.link(attachmentId, { version, download: true, signal, attempts: 1 });
    return this.#api.retrying(async () => save(await link(), signal), { signal, attempts });
  }

  async versions(attachmentId, { signal } = {}) {
    return (await this.#api.get(`${this.#artifact(attachmentId)}/versions`, { signal })).versions;
  }

  async purge(attachmentId, { signal } = {}) {
    await this.#uploader.purge(attachmentId, signal);
  }

  send(text, options = {}) {
    const { attachments = [], role, replyTo, workflow, idempotencyKey, signal } = options;
    const { pinVersions = role === "assistant" } = options;
    const cited = attachments.map((each) => {
      const { attachment_id: id = each, version } = each;
      return pinVersions && version ? { attachment_id: id, version } : id;
    });
    return this.#api.post(
      `${this.#route}/messages`,
      { text, role, attachments: cited, workflow, reply_to: replyTo?.message_id ?? replyTo },
      { idempotencyKey, signal },
    );
  }

  messages({ after = 0, role = "user", signal } = {}) {
    return this.#api.pages(`${this.#route}/messages`, "messages", {
      query: { page: after, role, limit: 200 },
      signal,
    });
  }

  message(messageId, { signal } = {}) {
    return this.#api.get(this.#message(messageId), { signal });
  }

  async eraseMessage(messageId, { signal } = {}) {
    await this.#api.delete(this.#message(messageId), { signal });
  }

  prompt(options = {}) {
    return prompt(this.#api, this.#route, options);
  }

  async archive(options = {}) {
    const backoff = new Backoff(this.#api.retries, options.signal);
    for (;;) {
      // A purge removes an archive that is being built. The next one lacks that file.
      const archive = await this.#build(options).catch(ignoring("archive_not_found"));
      if (archive) return archive;
      const busy = new HoldallError("busy", "Files keep being purged. Ask again.", { transient: true });
      await backoff.pauseOrThrow(busy);
    }
  }

  async downloadArchive({ attempts, ...options } = {}) {
    let archive = await this.archive(options);
    let tries = 0;
    const attempt = async () => {
      // The link may have expired, or a purge may have removed its archive.
      if (tries++) archive = await this.archive(options);
      await save(archive.url, options.signal);
    };
    await this.#api.retrying(attempt, { signal: options.signal, attempts });
    return archive;
  }

  async #build({ prefix, includeExt, includeMime, onProgress, signal }) {
    const route = `${this.#route}/archives`;
    const wanted = { prefix, include_ext: includeExt, include_mime: includeMime };
    const pace = new PollingPace();
    let archive = await this.#api.post(route, wanted, { signal });
    for (let hasWaited = false; ; hasWaited = true) {
      if (archive.state === "failed") throw fromProblem(archive.error);
      notify(onProgress, archive.progress);
      if (archive.state === "ready") return archive;
      const query = { wait_seconds: archive.progress && !onProgress ? 20 : 1 };
      if (hasWaited && !archive.progress) {
        // The build may be waiting for a Lambda instance, and a request that waits occupies one.
        query.wait_seconds = 0;
        await pace.pause(signal);
      }
      archive = await this.#api.get(`${route}/${archive.archive_id}`, { query, signal });
    }
  }

  #meta(attachmentId, { version, download, signal, attempts } = {}) {
    const query = { inline: false, version, download };
    return this.#api.get(this.#artifact(attachmentId), { query, signal, attempts });
  }

  #message(messageId) {
    return `${this.#route}/messages/${encodeURIComponent(messageId)}`;
  }

  #artifact(attachmentId) {
    return `${this.#route}/artifacts/${encodeURIComponent(attachmentId)}`;
  }
}
