// Generated from protocol/limits.py by `.ci/wire-types --write`. Do not edit.
export const PART_BYTES = 8388608;
export const INLINE_BYTES = 1048576;
export const STAGED_PER_REQUEST = 32;
export const MESSAGE_IMAGE_TYPES = new Set(["image/gif", "image/jpeg", "image/png", "image/webp"]);
