"""Rules for ids and file names."""

import re
import unicodedata

SESSION_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
WORKSPACE_FOLDER = "code_workspace"
UPLOADS_FOLDER = "attachments"
MANIFEST = f"{UPLOADS_FOLDER}/attachments_manifest.json"
# The start of an upload's path, or of a cited version's: an attachment id, and perhaps a version.
UNDER_AN_ID = re.compile(rf"{UPLOADS_FOLDER}/([0-9a-f]{{32}})(?:/v([0-9]{{1,9}}))?(?:/|$)")

# File systems count their 255 in bytes (Linux) or in characters (Windows, macOS).
NAME_LENGTH = 255
_LONGEST_EXTENSION = 16
_PLAIN_STEM_LENGTH = 80

# Controls and line separators could forge a header or a prompt line. Direction overrides disguise extensions.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

# Windows refuses these characters, drops a final dot or space, and takes these words for devices.
NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\\]|[. ]$|^(?=(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[0-9¹²³]) *(?:\.|$))',
    re.IGNORECASE,
)


def printable(text: str) -> str:
    """The text on one line, with nothing that a terminal or a header would act on."""
    return _NOT_TEXT.sub("_", text)


def whole_characters(text: str) -> str:
    """Replaces lone surrogates, since JSON and the tables need valid UTF-8.

    They arise when JavaScript cuts an emoji in half, or a name on disk is not UTF-8.
    """
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


def safe_name(typed: str) -> str:
    """The name as typed, less any folders and control characters. Never empty, `.` or `..`."""
    name = printable(re.split(r"[/\\]", typed.rstrip("/\\"))[-1])
    if not name.strip(". "):
        return "file"
    stem, suffix = _split_suffix(name)
    return stem[: NAME_LENGTH - len(suffix)] + suffix


def name_on_disk(name: str, *, mark: str = "") -> str:
    """A safe name cut to 255 bytes, with its extension kept and any mark put before that."""
    stem, suffix = _split_suffix(name)
    suffix = mark + suffix
    return stem.encode()[: NAME_LENGTH - len(suffix.encode())].decode(errors="ignore") + suffix


def upload_path(attachment_id: str, name: str) -> str:
    """Where an upload lies within a workspace."""
    return f"{UPLOADS_FOLDER}/{attachment_id}/{name_on_disk(name)}"


def plain_name(name: str) -> str:
    """A name that a model can retype and a shell can take."""
    stem, suffix = (
        re.sub(
            r"[^A-Za-z0-9._-]+", "_", unicodedata.normalize("NFKD", each).encode("ascii", "ignore").decode()
        )
        for each in _split_suffix(name)
    )
    stem = stem[:_PLAIN_STEM_LENGTH] if re.search("[A-Za-z0-9]", stem) else "file"
    return NOT_ON_WINDOWS.sub("_", stem + suffix)


def split_commas(text: str) -> list[str]:
    return [word for part in text.split(",") if (word := part.strip())]


def _split_suffix(name: str) -> tuple[str, str]:
    stem, dot, extension = name.rpartition(".")
    return (stem, dot + extension) if stem and len(extension) <= _LONGEST_EXTENSION else (name, "")
