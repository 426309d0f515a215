import { HoldallError, unreachable } from "./errors.js";

const STALL_MS = 60_000;
// An earlier try, whose answer was lost, has stored these bytes.
const ALREADY_THERE = 412;

/** Sends one part to the bucket. By XMLHttpRequest, since fetch reports no upload progress. */
export function put({ url, headers }, bytes, { signal, onProgress }) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    const abort = () => request.abort();
    let stall = setTimeout(abort, STALL_MS);
    request.upload.onprogress = ({ loaded }) => {
      clearTimeout(stall);
      stall = setTimeout(abort, STALL_MS);
      onProgress(loaded);
    };
    request.onloadend = () => {
      clearTimeout(stall);
      signal.removeEventListener("abort", abort);
      const { status } = request;
      if ((status >= 200 && status < 300) || status === ALREADY_THERE) resolve();
      else if (signal.aborted) reject(signal.reason);
      else reject(status ? refusal(request) : unreachable("the file store"));
    };
    signal.addEventListener("abort", abort);
    request.open("PUT", url);
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.send(bytes);
  });
}

/** Transient whatever the status, since a fresh URL fixes an expired one. */
function refusal({ status, responseText }) {
  const cause = /<Code>(\w+)</.exec(responseText)?.[1] ?? `HTTP ${status}`;
  return new HoldallError("bucket_refused", `The file store refused a part: ${cause}.`, {
    status,
    transient: true,
  });
}
