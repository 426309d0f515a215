"""What a name's ending suggests. The tables are Holdall's own, so every host gives the same result.

Pictures, sound, video and PDF are absent on purpose: only a file's bytes may establish those types.
"""

from holdall_service.content.sniffing import DOCX, MP4, OFFICE, OLE, PPTX, XLSX, ZIP

_OPEN_DOCUMENT = "application/vnd.oasis.opendocument."


def _by_extension(extensions_by_type: dict[str, str]) -> dict[str, str]:
    return {each: found for found, extensions in extensions_by_type.items() for each in extensions.split()}


TEXT_TYPES = _by_extension(
    {
        "text/plain": "txt text log out err ini cfg conf env properties lock",
        "text/markdown": "md markdown mdx qmd rmd",
        "text/x-rst": "rst",
        "text/x-tex": "tex sty bib",
        "text/csv": "csv",
        "text/tab-separated-values": "tsv",
        "text/calendar": "ics",
        "text/vcard": "vcf",
        "text/vtt": "vtt",
        "application/x-subrip": "srt",
        "application/rtf": "rtf",
        "application/postscript": "ps eps",
        "message/rfc822": "eml",
        "application/json": "json har",
        "application/x-ndjson": "jsonl ndjson",
        "application/geo+json": "geojson",
        "application/ld+json": "jsonld",
        "application/x-ipynb+json": "ipynb",
        "application/yaml": "yaml yml",
        "application/toml": "toml",
        "application/xml": "xml xsd xsl xslt",
        "application/xhtml+xml": "xhtml",
        "application/sql": "sql",
        "image/svg+xml": "svg",
        "text/html": "html htm",
        "text/css": "css",
        "text/javascript": "js mjs cjs jsx",
        "text/x-typescript": "ts mts cts tsx",
        "text/x-python": "py pyi pyw",
        "text/x-shellscript": "sh bash zsh",
        "text/x-powershell": "ps1 psm1",
        "text/x-msdos-batch": "bat cmd",
        "text/x-c": "c h",
        "text/x-c++": "cc cpp cxx hh hpp",
        "text/x-csharp": "cs",
        "text/x-dart": "dart",
        "text/x-diff": "diff patch",
        "text/x-go": "go",
        "text/x-java": "java",
        "text/x-julia": "jl",
        "text/x-kotlin": "kt kts",
        "text/x-lua": "lua",
        "text/x-perl": "pl pm",
        "text/x-php": "php",
        "text/x-r": "r",
        "text/x-ruby": "rb",
        "text/x-rust": "rs",
        "text/x-scala": "scala",
        "text/x-scss": "scss",
        "text/x-svelte": "svelte",
        "text/x-swift": "swift",
        "text/x-vue": "vue",
    }
)

# Formats with no signature that Holdall reads.
OPAQUE_TYPES = _by_extension(
    {
        "application/x-python-pickle": "pkl pickle",
        "application/x-python-code": "pyc",
        "application/x-safetensors": "safetensors",
        "application/x-onnx": "onnx",
        "application/java-vm": "class",
        "application/dicom": "dcm",
        "application/x-brotli": "br",
        "application/x-tar": "tar",
        "application/x-iso9660-image": "iso",
        "application/x-apple-diskimage": "dmg",
        "application/vnd.debian.binary-package": "deb",
        "application/x-rpm": "rpm",
        "model/gltf-binary": "glb",
        "model/stl": "stl",
    }
)

# For each sniffed type that several formats share, the formats that an extension may narrow it to.
NARROWER_TYPES = {
    MP4: _by_extension({"audio/mp4": "m4a m4b aac mp3 wav", "video/mp4": "mp4 m4v mov"}),
    "video/x-ms-asf": _by_extension({"audio/x-ms-wma": "wma", "video/x-ms-wmv": "wmv"}),
    ZIP: _by_extension(
        {
            "application/java-archive": "jar war",
            "application/vnd.android.package-archive": "apk",
            "application/x-npz": "npz",
            "application/vnd.apple.pages": "pages",
            "application/vnd.apple.numbers": "numbers",
            "application/vnd.apple.keynote": "key",
            "application/vnd.ms-visio.drawing": "vsdx",
            # These state their type in their first entry, unless they were zipped by hand.
            "application/epub+zip": "epub",
            _OPEN_DOCUMENT + "text": "odt",
            _OPEN_DOCUMENT + "spreadsheet": "ods",
            _OPEN_DOCUMENT + "presentation": "odp",
        }
    ),
    DOCX: {
        "docm": "application/vnd.ms-word.document.macroenabled.12",
        "dotx": OFFICE + "wordprocessingml.template",
    },
    XLSX: {
        "xlsm": "application/vnd.ms-excel.sheet.macroenabled.12",
        "xlsb": "application/vnd.ms-excel.sheet.binary.macroenabled.12",
        "xltx": OFFICE + "spreadsheetml.template",
    },
    PPTX: {
        "pptm": "application/vnd.ms-powerpoint.presentation.macroenabled.12",
        "ppsx": OFFICE + "presentationml.slideshow",
        "potx": OFFICE + "presentationml.template",
    },
    OLE: {
        "doc": "application/msword",
        "xls": "application/vnd.ms-excel",
        "ppt": "application/vnd.ms-powerpoint",
        "msg": "application/vnd.ms-outlook",
        "msi": "application/x-msi",
        # Office wraps a document that has a password in its older container.
        "docx": DOCX,
        "xlsx": XLSX,
        "pptx": PPTX,
    },
}


def extension_of(name: str) -> str:
    """What follows the last dot of the name's last part, in lower case; empty if there is no dot."""
    _, dot, extension = name.rpartition("/")[2].rpartition(".")
    return extension.strip().lower() if dot else ""
