import { sha256InPieces } from "./sha256.js";

const PIECE_BYTES = 4 * 1024 * 1024;

self.onmessage = async ({ data: blob }) => {
  self.postMessage(await sha256InPieces(blob, { pieceBytes: PIECE_BYTES }).catch(() => null));
};
