const RASTER = /^image\/(png|jpeg|gif|webp|avif|bmp|x-icon|vnd\.microsoft\.icon)$/;
const TEXT = /^text\/|[/+](json|jsonl|xml|yaml|toml|sql|javascript|typescript|x-ndjson|x-sh)$/;

/** Whether every browser can draw it, and none would run it. */
export const isRaster = (mimeType) => RASTER.test(mimeType);

/** Also the name of its icon. */
export function kindOf(mimeType) {
  const [family] = mimeType.split("/");
  if (["image", "audio", "video"].includes(family)) return family;
  return TEXT.test(mimeType) ? "text" : "file";
}
