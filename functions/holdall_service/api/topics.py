"""Which route modules may serve a path. Loading only those takes a quarter off a cold start."""

import importlib
import re

from fastapi import APIRouter

# Each module of `routes`, with the words that follow `/api/` or `/api/sessions/<id>/` in its paths.
_WORDS = {
    "sessions": {"sessions", "close", "erasure", "usage", "tenant", "tokens", "config"},
    "uploads": {"uploads", "attachments", "copies"},
    "files": {"uploads", "artifacts", "links"},
    "paths": {"files", "file"},
    "search": {"search"},
    "sites": {"shares", "sites"},
    "workspaces": {"workspace"},
    "history": {"checkpoints", "history", "diff", "restore", "forks", "prune"},
    "messages": {"messages", "workflow", "projection"},
    "events": {"events", "artifact-events"},
    "archives": {"archives", "download"},
    "reference": set(),
    "workbench": set(),
}
_WORD = re.compile(r"/api/(?:sessions/[^/]*/)?([^/]+)")
EVERY_TOPIC = tuple(_WORDS)


def topics_for(path: str) -> tuple[str, ...]:
    word = _WORD.match(path)
    return tuple(topic for topic, words in _WORDS.items() if word and word[1] in words) or EVERY_TOPIC


def routers(topics: tuple[str, ...]) -> list[APIRouter]:
    return [importlib.import_module(f"holdall_service.api.routes.{topic}").router for topic in topics]
