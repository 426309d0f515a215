"""Proving that an image is whole, and making it upright and small enough. Only this loads Pillow."""

import io

from PIL import ExifTags, Image, ImageOps

from holdall_service.prompts.parts import Inline, Unusable

# Decoding takes up to 8 bytes a pixel, and twice that for WebP. A plain JPEG is decoded at a fraction.
_MOST_PIXELS = {"WEBP": 32_000_000, "plain JPEG": 256_000_000}
_MOST_PIXELS_OTHERWISE = 64_000_000
# Each scan of a progressive JPEG walks the whole image. Encoders write about ten.
_MOST_SCANS = 100
_JPEG_QUALITY = 85
_SHRINK = 0.75

# The caps above are checked before any decoding.
Image.MAX_IMAGE_PIXELS = None


def prepare(data: bytes, *, edge: int, most_bytes: int) -> Inline:
    """`most_bytes` counts base64. The same input gives the same bytes."""
    try:
        with _open(data) as image:
            _require_bounded(image, data)
            if _is_fit_as_it_is(image, data, edge=edge) and Inline("", data).encoded_size <= most_bytes:
                image.load()
                return Inline("image/png", data)
            is_lossless = image.format in ("PNG", "GIF")
            small = _upright(image, edge)
    except Unusable:
        raise
    except Exception as error:
        # Pillow's decoders raise many kinds of error, and each means the same here.
        raise Unusable("it is damaged or cut short") from error
    if is_lossless and (as_png := _encode(small, "PNG")).encoded_size <= most_bytes:
        return as_png
    small = _flattened(small)
    while (as_jpeg := _encode(small, "JPEG", quality=_JPEG_QUALITY)).encoded_size > most_bytes:
        longest = int(max(small.size) * _SHRINK)
        small.thumbnail((longest, longest), Image.Resampling.LANCZOS)
    return as_jpeg


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "WEBP", "GIF"])


def _require_bounded(image: Image.Image, data: bytes) -> None:
    is_jpeg = image.format in ("JPEG", "MPO")
    kind = "plain JPEG" if is_jpeg and not image.info.get("progressive") else image.format or ""
    if image.width * image.height > _MOST_PIXELS.get(kind, _MOST_PIXELS_OTHERWISE):
        raise Unusable(f"at {image.width}x{image.height} pixels it is too large to decode")
    if is_jpeg and image.info.get("progressive") and data.count(b"\xff\xda") > _MOST_SCANS:
        raise Unusable("it would take too long to decode")


def _is_fit_as_it_is(image: Image.Image, data: bytes, *, edge: int) -> bool:
    """Only a PNG has checksums to prove that another decoder will take it too."""
    is_plain = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") and not getattr(image, "is_animated", False)
    if image.format != "PNG" or not is_plain or max(image.size) > edge or image.getexif():
        return False
    with _open(data) as again:
        again.verify()
    return True


def _upright(image: Image.Image, edge: int) -> Image.Image:
    """The first frame, with no metadata."""
    scale = min(1, edge / max(image.size))
    image.draft(None, (max(1, int(image.width * scale)), max(1, int(image.height * scale))))
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if image.mode.startswith("I"):
        image = image.point(lambda level: level / 256).convert("L")
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    small = image if image.mode == mode else image.convert(mode)
    small.thumbnail((edge, edge), Image.Resampling.BICUBIC)
    small = Image.frombytes(mode, small.size, small.tobytes())
    if orientation in range(2, 9):
        small.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(small, in_place=True)
    return small


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _encode(image: Image.Image, kind: str, **options: int) -> Inline:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return Inline(f"image/{kind.lower()}", buffer.getvalue())
