import { unreadable } from "./errors.js";
import { sha256InPieces, toHex } from "./sha256.js";

const WHOLE_BYTES = 8 * 1024 * 1024;
// A few milliseconds of work, after which the page draws while the next piece is read.
const PAGE_PIECE_BYTES = 512 * 1024;

/** A file's SHA-256, without freezing the page or holding more than 8 MiB of it. */
export async function sha256(file, signal) {
  try {
    if (file.size > WHOLE_BYTES) {
      const found = await inWorker(file, signal);
      if (found) return found;
    } else if (crypto.subtle) {
      return toHex(new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer())));
    }
    return await sha256InPieces(file, { pieceBytes: PAGE_PIECE_BYTES, signal });
  } catch (cause) {
    signal.throwIfAborted();
    throw unreadable(file, cause);
  }
}

/** Null if no worker can run: a page's CSP may forbid it, or a bundler leave its file out. */
async function inWorker(file, signal) {
  signal.throwIfAborted();
  let worker, giveUp;
  try {
    // Bundlers look for exactly this form.
    worker = new Worker(new URL("./hash-worker.js", import.meta.url), { type: "module" });
    return await new Promise((resolve) => {
      giveUp = worker.onerror = () => resolve(null);
      worker.onmessage = ({ data }) => resolve(data);
      signal.addEventListener("abort", giveUp);
      worker.postMessage(file);
    });
  } catch {
    return null;
  } finally {
    signal.removeEventListener("abort", giveUp);
    worker?.terminate();
  }
}
