import { formatBytes } from "../client/index.js";
import { h, icon, iconButton } from "./dom.js";
import { isRaster, kindOf } from "./kinds.js";
import { announce, complain } from "./notices.js";
import { statusOf } from "./wording.js";

/** A file of the message that is being written. It uploads as soon as it is attached. */
export class DraftFile {
  #session;
  #thumbnailUrl = null;
  #status = h("small");
  #progress;
  #retry;

  constructor(session, file, { onChange, onRemove }) {
    this.#session = session;
    if (isRaster(file.type)) this.#thumbnailUrl = URL.createObjectURL(file);
    const symbol = icon(kindOf(file.type));
    const onerror = ({ target }) => target.replaceWith(symbol);
    this.#progress = h("progress", { max: 1, "aria-label": `Uploading ${file.name}` });
    this.#retry = iconButton("retry", `Retry ${file.name}`, () => this.upload.retry());
    this.element = h(
      "li.card",
      {},
      h(
        "span.thumbnail",
        {},
        this.#thumbnailUrl ? h("img", { src: this.#thumbnailUrl, alt: "", onerror }) : symbol,
      ),
      h("span.facts", {}, h("span.name", { title: file.name }, file.name), this.#status, this.#progress),
      this.#retry,
      iconButton("close", `Remove ${file.name}`, onRemove),
    );
    this.upload = session.upload(file, {
      purpose: "message",
      onChange: ({ state, error }) => {
        this.#draw();
        if (state === "done") announce(`${file.name} is attached.`);
        if (state === "failed") announce(`${file.name} failed. ${error.message}`);
        onChange();
      },
    });
    this.#draw();
  }

  /** Takes it off the page. */
  release() {
    this.element.remove();
    if (this.#thumbnailUrl) URL.revokeObjectURL(this.#thumbnailUrl);
  }

  /** Takes it out of the session too. */
  discard() {
    this.release();
    const { result } = this.upload;
    (result ? this.#session.purge(result.attachment_id) : this.upload.cancel()).catch(complain);
  }

  #draw() {
    const { state, size, progress } = this.upload;
    this.element.dataset.state = state;
    this.#status.textContent = statusOf(this.upload) || formatBytes(size);
    this.#progress.value = progress;
    this.#progress.hidden = state === "done" || state === "failed";
    this.#retry.hidden = state !== "failed";
  }
}
