"""Copying files between sessions, inside the bucket."""

from collections.abc import Sequence

from holdall._http import Api, checked, failure
from holdall._uploads.transfer import verdict
from holdall_service.protocol.attachments import Attachment
from holdall_service.protocol.limits import UPLOADS_PER_REQUEST
from holdall_service.protocol.uploads import NewCopies, Uploads


async def copy(api: Api, route: str, *, from_session: str, ids: Sequence[str]) -> list[Attachment]:
    copies = []
    for start in range(0, len(ids), UPLOADS_PER_REQUEST):
        batch = ids[start : start + UPLOADS_PER_REQUEST]
        request = checked(NewCopies, from_session=from_session, attachment_ids=batch)
        begun = await api.post(f"{route}/copies", Uploads, request)
        for original, upload in zip(batch, begun.uploads, strict=True):
            settled = await verdict(api, f"{route}/uploads", upload)
            if not settled.attachment:
                raise failure(settled.error, subject=original)
            copies.append(settled.attachment)
    return copies
