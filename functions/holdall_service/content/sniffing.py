"""Detecting a file's type from its bytes, whatever its name.

The signatures are stricter than the usual tables: each also requires bytes that text does not contain.
Text can begin with any magic letters, and a false match could let a browser display the file inline.
"""

import codecs
import re

from holdall_service.protocol.media_types import PDF

HEAD_BYTES = 8192
TAIL_BYTES = 8192

# Results that are not media types. They are stored with each blob, so their spelling is fixed.
EMPTY = "empty"
TEXT = "text"
BINARY = "binary"
MP4 = "mp4"  # the bytes examined do not list all its tracks, so it may be audio only

ZIP = "application/zip"
OLE = "application/x-ole-storage"
OFFICE = "application/vnd.openxmlformats-officedocument."
DOCX = OFFICE + "wordprocessingml.document"
XLSX = OFFICE + "spreadsheetml.sheet"
PPTX = OFFICE + "presentationml.presentation"

# The control bytes that text does not use: all below 0x20 except 0x07 to 0x0D, and escape.
_CONTROLS = bytes([*range(0x07), *range(0x0E, 0x1B), *range(0x1C, 0x20)])
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

# Patterns are compiled on first use, so a function that meets only text does not pay for the rest.
_PROLOG = rb"(?i)(?:\s|<\?[^>]*>|<!--(?:(?!-->).)*-->)*"
_MARKUP = (
    (_PROLOG + rb"<(?:!doctype\s+)?(?:\w+:)?svg[\s>/]", "image/svg+xml"),
    (_PROLOG + rb"<(?:!doctype\s+html|html|head|body|script|iframe)[\s>]", "text/html"),
    (rb"\s*<\?xml\s", "application/xml"),
)
_SIGNATURES = (
    (rb"\x89PNG\r\n\x1a\n", "image/png"),
    (rb"\xff\xd8\xff[\xc0-\xfe]", "image/jpeg"),
    (rb"GIF8[79]a(?:.{6}\x00|.[\x00-\x08].[\x00-\x08])", "image/gif"),
    (rb"RIFF....WEBPVP8[ LX]...[\x00-\x06]", "image/webp"),
    (rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\x00{3}", "image/bmp"),
    (rb"II[*+]\x00|MM\x00[*+]", "image/tiff"),
    (rb"\x00\x00\x01\x00[^\x00]\x00...[\x00\xff][\x00\x01]\x00.\x00...\x00..\x00\x00", "image/x-icon"),
    (rb"\x00\x00\x00\x0cjP  \r\n\x87\n", "image/jp2"),
    (rb"\x00\x00\x00\x0cJXL \r\n\x87\n", "image/jxl"),
    (rb"P[4-6]\s+(?:#[^\n]*\n\s*)*\d+\s+\d+\s", "image/x-portable-anymap"),
    (rb"8BPS\x00[\x01\x02]", "image/vnd.adobe.photoshop"),
    (rb"(?:RIFF|RF64)....WAVE.{7}\x00", "audio/wav"),
    (rb"RIFF....AVI LIST...\x00", "video/x-msvideo"),
    (rb"FORM....AIF[FC]....\x00", "audio/aiff"),
    (rb"fLaC[\x00\x80]\x00\x00\x22", "audio/flac"),
    (rb"OggS\x00.{,512}\x80theora", "video/ogg"),
    (rb"OggS\x00[\x00-\x07]", "audio/ogg"),
    (rb"caff\x00\x01", "audio/x-caf"),
    (rb"MThd\x00\x00\x00\x06", "audio/midi"),
    (rb"FLV\x01.\x00", "video/x-flv"),
    (rb"\x00\x00\x01(?:\xba[\x21-\x7f]|\xb3.{3}[\x11-\xe8])", "video/mpeg"),
    (rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11", "video/x-ms-asf"),
    (rb"....moov\x00...mvhd|\x00\x00\x00\x08wide....mdat", "video/quicktime"),
    (rb"\x1f\x8b\x08", "application/gzip"),
    (rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)", "application/x-bzip2"),
    (rb"\xfd7zXZ\x00", "application/x-xz"),
    (rb"\x28\xb5\x2f\xfd", "application/zstd"),
    (rb"\x04\x22\x4d\x18", "application/x-lz4"),
    (rb"7z\xbc\xaf\x27\x1c", "application/x-7z-compressed"),
    (rb"Rar!\x1a\x07", "application/vnd.rar"),
    (rb"SQLite format 3\x00", "application/vnd.sqlite3"),
    (rb"PAR1\x15", "application/vnd.apache.parquet"),
    (rb"ARROW1\x00\x00", "application/vnd.apache.arrow.file"),
    (rb"Obj\x01.*avro\.schema", "application/avro"),
    (rb"\x93NUMPY[\x01-\x03]\x00", "application/x-npy"),
    (rb"\x89HDF\r\n\x1a\n", "application/x-hdf5"),
    (rb"GGUF[\x01-\x03]\x00", "application/x-gguf"),
    (rb"\x00asm\x01\x00", "application/wasm"),
    (rb"\x7fELF[\x01\x02]", "application/x-elf"),
    (rb"[\xce\xcf]\xfa\xed\xfe", "application/x-mach-binary"),
    (rb"MZ.{60}\x00\x00.*PE\x00\x00", "application/vnd.microsoft.portable-executable"),
    (rb"wOFF....\x00", "font/woff"),
    (rb"wOF2....\x00", "font/woff2"),
    (rb"OTTO\x00[\x01-\x1f]", "font/otf"),
    (rb"\x00\x01\x00\x00\x00.{7}(?:.{16}){,30}cmap", "font/ttf"),
)
# An ISO media file lists brands. The first of these that it lists decides.
_BRANDS = (
    ({b"avif", b"avis"}, "image/avif"),
    ({b"heic", b"heix", b"hevc", b"hevx"}, "image/heic"),
    ({b"mif1", b"msf1"}, "image/heif"),
    ({b"crx "}, "image/x-canon-cr3"),
    ({b"qt  "}, "video/quicktime"),
)
_OLE_STREAMS = (
    ("__substg1.0_", "application/vnd.ms-outlook"),
    ("PowerPoint Document", "application/vnd.ms-powerpoint"),
    ("WordDocument", "application/msword"),
    ("Workbook", "application/vnd.ms-excel"),
)
_OFFICE_FOLDERS = {b"word": DOCX, b"xl": XLSX, b"ppt": PPTX}
# Layer III, by the index in a frame's header: kbit/s for MPEG-1 and for later versions, then Hz.
_MP3_BITRATES = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MP3_LOW_BITRATES = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_MP3_SAMPLE_RATES = (44100, 48000, 32000)


def sniff(head: bytes, tail: bytes) -> str:
    """A media type, or one of the results above, from a file's first HEAD_BYTES and last TAIL_BYTES.

    It never raises, and its result does not depend on the host.
    """
    if not head:
        return EMPTY
    if _is_pdf(head, tail):
        return PDF
    if not _count_controls(head) and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return _text_type(head)
    if found := _container_type(head, tail) or _first_match(_SIGNATURES, head):
        return found
    if text := _wide_text(head):
        return _text_type(text)
    if _is_text_with_controls(head, tail):
        return _text_type(head)
    # Readers accept a PDF after a kilobyte of other output, such as a web script's warnings.
    if head.startswith(b"%PDF-") or (b"%PDF-" in head[:1024] and b"%%EOF" in tail):
        return PDF
    return _stream_type(head) or BINARY


def _first_match(patterns: tuple[tuple[bytes, str], ...], data: bytes) -> str | None:
    return next((found for pattern, found in patterns if re.match(pattern, data, re.DOTALL)), None)


def _count_controls(data: bytes) -> int:
    return len(data) - len(data.translate(None, _CONTROLS))


def _decode(head: bytes, encoding: str) -> str:
    """The text, less a last character that was cut; empty if these bytes are not in that encoding."""
    try:
        return codecs.getincrementaldecoder(encoding)().decode(head)
    except UnicodeError:
        return ""


def _text_type(text: bytes) -> str:
    text = text.removeprefix(codecs.BOM_UTF8).lstrip()
    return (text.startswith(b"<") and _first_match(_MARKUP, text)) or TEXT


def _wide_text(head: bytes) -> bytes | None:
    """UTF-16 or UTF-32 text, as UTF-8."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            text = _decode(head, encoding).encode()
            if head == mark or (text and _count_controls(text) * 3 <= len(text)):
                return codecs.BOM_UTF8 + text
    # Almost any bytes decode as UTF-16, so without a byte order mark a third of the characters must be ASCII.
    for encoding in ("utf-16-le", "utf-16-be"):
        wide = _decode(head, encoding)
        if wide and len(wide.encode("ascii", "ignore")) * 3 >= len(wide):
            text = wide.encode()
            if not _count_controls(text):
                return text
    return None


def _is_text_with_controls(head: bytes, tail: bytes) -> bool:
    """Whether control bytes are strays or separators, as in terminal logs and database exports."""
    if b"\0" in head[:16]:
        return False
    controls = _count_controls(head.removesuffix(b"\x1a"))  # DOS programs end a file with it
    if not _decode(head, "utf-8"):
        return b"\0" not in head and controls * 50 <= len(head)
    return controls * 3 <= len(head) and (head.count(0) + tail.count(0)) * 50 <= len(head) + len(tail)


def _is_pdf(head: bytes, tail: bytes) -> bool:
    """A PDF can be all ASCII, so it is told from prose by its structure."""
    start = head.find(b"%PDF-", 0, 1024)
    if start < 0:
        return False
    header = re.match(rb"%PDF-\d\.\d *(?=[\r\n%])(?:\s|%[^\r\n]*[\r\n])*(\d+\s+\d+\s+obj)?", head[start:])
    signs = bool(header and header[1]), bool(header and tail.rstrip().endswith(b"%%EOF"))
    # After other output it takes both, and that output must not be a container's own header.
    before = head[:start].removeprefix(codecs.BOM_UTF8).strip()
    return all(signs) and not _count_controls(before) if before else any(signs)


def _container_type(head: bytes, tail: bytes) -> str | None:
    # First, because a tar file begins with its first member's name, which can spell any signature.
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:157] and head[:4] != b"PK\3\4":
        return "application/x-tar"
    if head.startswith((b"PK\3\4", b"PK\5\6", b"PK\7\x08PK")):
        return _zip_type(head, tail)
    if head.startswith(b"\0\0") and head[4:8] == b"ftyp":
        return _iso_media_type(head, tail)
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return _matroska_type(head)
    if head.startswith(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"):
        # Several streams mean that one document is embedded in another, and only the name tells which.
        seen = [found for stream, found in _OLE_STREAMS if stream.encode("utf-16-le") in head + tail]
        return seen[0] if len(seen) == 1 else OLE
    if re.match(rb"ID3[\x02-\x04]\x00.[\x00-\x7f]{4}", head, re.DOTALL):
        # The tag's size is in four 7-bit digits. What follows is MP3 unless it shows otherwise.
        sound = head[10 + (head[6] << 21 | head[7] << 14 | head[8] << 7 | head[9]) :]
        return "audio/flac" if sound.startswith(b"fLaC") else _stream_type(sound) or "audio/mpeg"
    return None


def _zip_type(head: bytes, tail: bytes) -> str:
    names = _last_zip_names(tail)
    first = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    if first == b"mimetype":
        start = 38 + int.from_bytes(head[28:30], "little")
        own = rb"application/(?:epub\+zip|vnd\.oasis\.opendocument\.[a-z-]{1,30})"
        if stated := re.match(own, head[start:]):
            return stated[0].decode()
    names.append(first)
    if any(name.startswith((b"[Content_Types].xml", b"docProps/")) or b"_rels/" in name for name in names):
        for name in names:
            if found := _OFFICE_FOLDERS.get(name.partition(b"/")[0]):
                return found
    return ZIP


def _last_zip_names(tail: bytes) -> list[bytes]:
    """The names in the visible part of a zip's own directory, and none from a zip stored inside it."""
    end = max(tail.rfind(b"PK\5\6"), 0)
    size = int.from_bytes(tail[end + 12 : end + 16], "little")
    entries = tail[max(end - size, 0) : end].split(b"PK\1\2")[1:]
    return [entry[42 : 42 + int.from_bytes(entry[24:26], "little")] for entry in entries]


def _iso_media_type(head: bytes, tail: bytes) -> str:
    brands = {head[at : at + 4] for at in range(8, min(int.from_bytes(head[:4]), 256), 4)}
    for listed, found in _BRANDS:
        if brands & listed:
            return found
    if head[8:12] in (b"M4A ", b"M4B "):  # even with a track of chapter pictures
        return "audio/mp4"
    for window in (head, tail):
        if re.search(rb"hdlr\x00{8}vide", window):
            return "video/mp4"
        movie = re.search(rb"moov\x00\x00\x00.mvhd", window, re.DOTALL)
        if movie and movie.start() >= 4 and re.search(rb"hdlr\x00{8}soun", window):
            start = movie.start() - 4
            if start + int.from_bytes(window[start : start + 4]) <= len(window):
                return "audio/mp4"
    return MP4


def _matroska_type(head: bytes) -> str:
    # A track's codec is element 0x86: a one-byte size, then a name such as V_VP9 or A_OPUS.
    tracks = set(re.findall(rb"\x86[\x83-\x9f]([AV])_[A-Z]", head))
    return ("audio/" if tracks == {b"A"} else "video/") + ("webm" if b"webm" in head[:64] else "x-matroska")


def _stream_type(head: bytes) -> str | None:
    """Formats whose signature is so short that it counts only where it repeats, or once text is ruled out."""
    if head.startswith((b"#!AMR\n", b"#!AMR-WB\n")):
        return "audio/amr"
    # Transport packets are 188 bytes long. Camcorders put a four-byte time before each.
    for start, step in ((0, 188), (4, 192)):
        if len(head) >= 3 * step and set(head[start::step]) == {ord("G")}:
            return "video/mp2t"
    for frame_size, found in ((_mp3_frame_size, "audio/mpeg"), (_aac_frame_size, "audio/aac")):
        size = frame_size(head)
        if size and frame_size(head[size:]):
            return found
    return None


def _mp3_frame_size(frame: bytes) -> int:
    """Zero unless a Layer III frame begins here."""
    if len(frame) < 4 or frame[0] != 0xFF or frame[1] & 0xE6 != 0xE2:
        return 0
    version, bitrate, rate, padding = frame[1] >> 3 & 3, frame[2] >> 4, frame[2] >> 2 & 3, frame[2] >> 1 & 1
    if version == 1 or rate == 3 or bitrate in (0, 15):
        return 0
    # MPEG-2 halves both the samples in a frame and their rate; MPEG-2.5 halves the rate again.
    kilobits = (_MP3_BITRATES if version == 3 else _MP3_LOW_BITRATES)[bitrate]
    return (288_000 if version == 0 else 144_000) * kilobits // _MP3_SAMPLE_RATES[rate] + padding


def _aac_frame_size(frame: bytes) -> int:
    """Zero unless an ADTS frame begins here."""
    if len(frame) < 7 or frame[0] != 0xFF or frame[1] & 0xF6 != 0xF0:
        return 0
    return int.from_bytes(frame[3:6]) >> 5 & 0x1FFF
