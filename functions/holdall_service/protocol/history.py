"""A session's history: checkpoints, steps, differences, restores, forks and pruning."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from holdall_service.protocol.events import ChangeType
from holdall_service.protocol.files import Edit, Entry, LoosePath, require_few
from holdall_service.protocol.limits import CHANGES_PER_REQUEST
from holdall_service.protocol.messages import Role
from holdall_service.protocol.points import CheckpointName, Point
from holdall_service.protocol.sessions import PruneRule

Action = Literal["restore", "move", "copy", "delete"]
HistoryType = Literal["push", "step", "upload", "message", "purge", "fork", Action]


class NewCheckpoint(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: CheckpointName
    at: Point | None = Field(None, description="Absent: now.")


class Checkpoint(BaseModel):
    name: str
    sequence: int
    created_at: float


class Checkpoints(BaseModel):
    checkpoints: list[Checkpoint] = Field(description="By sequence.")


class HistoryItem(BaseModel):
    """Consecutive events that one action made. A `step` is a push that names its node.

    A `fork` item holds files that a fork inherited without the steps that made them.
    """

    type: HistoryType
    previous: int = Field(description="The point just before it.")
    cursor: int = Field(description="The point just after it.")
    created_at: float
    node_id: str | None = None
    created: int = 0
    updated: int = 0
    deleted: int = 0
    paths: list[str] = Field([], description="The first 20. A diff from `previous` to `cursor` has them all.")
    message_id: str | None = None
    role: Role | None = None
    text: str | None = Field(None, description="A message's, unless it is long. Empty once it is erased.")
    checkpoints: list[str] = Field([], description="Those at a point within it.")


class HistoryPage(BaseModel):
    history: list[HistoryItem] = Field(description="Newest first.")
    next_page: str | None = Field(description="Pass as `page` for more. Null on the last page.")


class Difference(BaseModel):
    path: str
    change_type: ChangeType
    before: Entry | None
    after: Entry | None


class Diff(BaseModel):
    since: int
    until: int
    changes: list[Difference] = Field(description="By path.")


class Restore(Edit):
    at: Point
    paths: list[LoosePath] | None = Field(
        None, max_length=CHANGES_PER_REQUEST, description="Files or folders. Absent: the whole workspace."
    )
    keep_after: Point | None = Field(None, description="Paths that have changed since this point stay.")

    @model_validator(mode="after")
    def _fits_an_item(self) -> Self:
        require_few(self.paths)
        return self


class NewFork(BaseModel):
    model_config = ConfigDict(extra="forbid")

    at: Point | None = Field(None, description="Absent: now.")
    session_id: str | None = None
    history: bool = Field(False, description="Also take earlier versions and deleted files.")


class Prune(PruneRule):
    standing: bool = Field(
        False, description="Keep applying this rule. With neither other field, ends the standing rule."
    )

    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not (self.standing or self.rule):
            raise ValueError("give keep_versions, older_than or both")
        return self

    @property
    def rule(self) -> PruneRule | None:
        rule = PruneRule(keep_versions=self.keep_versions, older_than=self.older_than)
        return None if rule == PruneRule() else rule


class Pruned(BaseModel):
    versions: int = Field(0, description="How many were dropped.")
    bytes: int = Field(0, description="How much quota that freed.")
