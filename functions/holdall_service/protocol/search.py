"""Searching a session's text files."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field

from holdall_service.protocol.files import LoosePath
from holdall_service.protocol.points import Point

LINE_CHARACTERS = 1000


def _one_line(text: str) -> str:
    if "\n" in text or "\r" in text:
        raise ValueError("search for one line at a time")
    return text


class Search(BaseModel):
    text: Annotated[str, AfterValidator(_one_line)] = Field(
        min_length=1, max_length=LINE_CHARACTERS // 2, description="Literal, not a pattern."
    )
    folder: LoosePath = Field("", description="Or one file.")
    glob: str | None = Field(
        None, max_length=256, description="Such as `*.py`, `src/**/*.{ts,tsx}` or `!*.min.js`."
    )
    at: Point | None = None
    ignore_case: bool = False
    limit: int = Field(1000, ge=1, le=10_000)
    page: str | None = None


class Match(BaseModel):
    """A line that holds the text, once or more."""

    path: str
    line_number: int = Field(description="From 1.")
    line: str = Field(description="Without its line ending.")
    truncated: bool = Field(description="The line is long, so this is the part around its first match.")


class MatchPage(BaseModel):
    matches: list[Match] = Field(description="In the order of a recursive listing, then by line.")
    cursor: int = Field(description="The point that every page of this search shows.")
    next_page: str | None = Field(
        description="Pass as `page` for more. Only null ends a search: a page may be short, or empty."
    )
