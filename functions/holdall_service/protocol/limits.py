"""Limits: those that a stack or a session sets, and those that are fixed."""

from pydantic import BaseModel, ConfigDict, PositiveInt

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# Lambda's 6 MB request holds the form in base64.
FORM_UPLOAD_BYTES = 4 * MIB
# A larger upload goes in parts of this size, and can be resumed.
PART_BYTES = 8 * MIB
DATA_URI_BYTES = 20 * MIB
UPLOADS_PER_REQUEST = 500
LINKS_PER_REQUEST = 1000
CHANGES_PER_REQUEST = 2000
EDIT_PATHS_BYTES = 160 * KIB
CHECKPOINTS = 1000
TITLE_CHARACTERS = 256
# A pruned or purged version keeps its place in the index, as a message does, and a transaction of full index
# pages must fit in 4 MB.
VERSIONS_EVER, MESSAGES = 500_000, 100_000
# Receipts and the like stay as long as their session. A write of one file leaves two.
RECORDS_EVER = 2_000_000
ARCHIVES_EVER = 100_000
# On one session. It is below the session's own limit, so that one holder cannot keep the others out.
SOCKETS_PER_TOKEN = 50
# What a session's caches hold. Each then evicts its oldest.
CACHED_ARCHIVES, CACHED_FILES = 8, 1000
CACHED_RESPONSES, CACHED_RESPONSE_BYTES = 64, GIB
ASSEMBLIES_AT_ONCE = 4
# A transaction is 100 items at most, and each staged upload that a change uses is one.
STAGED_PER_REQUEST = 32
# Once inflated: the largest file sent inside a request, and the total of such files in one request.
MEMBER_BYTES = MIB
CHANGES_BYTES = 64 * MIB
# With these three, any one event fits a WebSocket frame.
DESCRIPTION_CHARACTERS = 1024
EVENT_TEXT_CHARACTERS = 2048
EXTRA_BYTES = 4 * KIB
FRAME_BYTES = 32_000

MESSAGE_IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/webp", "image/gif"})


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True)

    file_bytes: PositiveInt
    session_bytes: PositiveInt
    session_files: PositiveInt
    session_sockets: PositiveInt
    session_forks: PositiveInt
    message_image_bytes: PositiveInt
    message_file_bytes: PositiveInt
    message_text_bytes: PositiveInt
    message_images: PositiveInt
    message_attachments: PositiveInt


class LoweredLimits(BaseModel):
    """The limits that a session wants below the stack's."""

    model_config = ConfigDict(extra="forbid")

    file_bytes: PositiveInt | None = None
    session_bytes: PositiveInt | None = None
    session_files: PositiveInt | None = None
    session_sockets: PositiveInt | None = None
    session_forks: PositiveInt | None = None
    message_image_bytes: PositiveInt | None = None
    message_file_bytes: PositiveInt | None = None
    message_text_bytes: PositiveInt | None = None
    message_images: PositiveInt | None = None
    message_attachments: PositiveInt | None = None
