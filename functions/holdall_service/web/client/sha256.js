// SHA-256 in pieces (FIPS 180-4). WebCrypto hashes only what is in memory whole.

const BLOCK_BYTES = 64;
const PRIMES = [];
for (let n = 2; PRIMES.length < 64; n++) if (PRIMES.every((prime) => n % prime)) PRIMES.push(n);

// The standard's constants are the first 32 fractional bits of the primes' roots.
const fractionBits = (root) => ((root % 1) * 2 ** 32) | 0;
const INITIAL = Int32Array.from(PRIMES.slice(0, 8), (prime) => fractionBits(Math.sqrt(prime)));
const ROUND = Int32Array.from(PRIMES, (prime) => fractionBits(Math.cbrt(prime)));
const schedule = new Int32Array(64);

export const toHex = (bytes) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Holds `pieceBytes` in memory at a time, which must be a multiple of 64. */
export async function sha256InPieces(blob, { pieceBytes, signal }) {
  const state = INITIAL.slice();
  const whole = blob.size - (blob.size % BLOCK_BYTES);
  for (let offset = 0; offset < whole; offset += pieceBytes) {
    signal?.throwIfAborted();
    compress(state, await blob.slice(offset, Math.min(offset + pieceBytes, whole)).arrayBuffer());
  }
  compress(state, padded(new Uint8Array(await blob.slice(whole).arrayBuffer()), blob.size));
  return Array.from(state, (word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}

/** The last bytes, a one bit, zeros, and the length in bits as 8 bytes. */
function padded(rest, size) {
  const blocks = new Uint8Array(rest.length + 9 > BLOCK_BYTES ? 2 * BLOCK_BYTES : BLOCK_BYTES);
  blocks.set(rest);
  blocks[rest.length] = 0x80;
  new DataView(blocks.buffer).setBigUint64(blocks.length - 8, BigInt(size) * 8n);
  return blocks.buffer;
}

const rotate = (word, bits) => (word >>> bits) | (word << (32 - bits));

function compress(state, buffer) {
  const view = new DataView(buffer);
  for (let offset = 0; offset < buffer.byteLength; offset += BLOCK_BYTES) {
    for (let i = 0; i < 16; i++) schedule[i] = view.getInt32(offset + 4 * i);
    for (let i = 16; i < 64; i++) {
      const far = schedule[i - 15];
      const near = schedule[i - 2];
      const s0 = rotate(far, 7) ^ rotate(far, 18) ^ (far >>> 3);
      const s1 = rotate(near, 17) ^ rotate(near, 19) ^ (near >>> 10);
      schedule[i] = (schedule[i - 16] + s0 + schedule[i - 7] + s1) | 0;
    }
    mix(state);
  }
}

function mix(state) {
  let a = state[0],
    b = state[1],
    c = state[2],
    d = state[3];
  let e = state[4],
    f = state[5],
    g = state[6],
    h = state[7];
  for (let i = 0; i < 64; i++) {
    const choice = g ^ (e & (f ^ g));
    const majority = (a & b) | (c & (a | b));
    const first = (h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice + ROUND[i] + schedule[i]) | 0;
    const second = ((rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority) | 0;
    h = g;
    g = f;
    f = e;
    e = (d + first) | 0;
    d = c;
    c = b;
    b = a;
    a = (first + second) | 0;
  }
  state[0] += a;
  state[1] += b;
  state[2] += c;
  state[3] += d;
  state[4] += e;
  state[5] += f;
  state[6] += g;
  state[7] += h;
}
