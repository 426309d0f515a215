"""Sharing a folder as a site."""

from pydantic import BaseModel, ConfigDict, Field

from holdall_service.protocol.files import LoosePath
from holdall_service.protocol.points import Point

SITES_PATH, LINKS_PATH = "/api/sites/", "/api/links/"
# Their tickets control access, so any origin may read them, as it may read the bucket.
OPEN_PATHS = (SITES_PATH, LINKS_PATH)


class NewShare(BaseModel):
    model_config = ConfigDict(extra="forbid")

    folder: LoosePath = Field(description="Empty for the whole session, uploads included.")
    at: Point | None = Field(None, description="Absent: the folder as it is at each request.")
    ttl_seconds: int | None = Field(None, gt=0, description="Absent: an hour, or the stack's limit if less.")


class Share(BaseModel):
    url: str = Field(repr=False, description="Ends in `/`. Whoever has it can read the folder.")
    expires_at: int = Field(description="No later than the token's own expiry, unless that has `admin`.")
