"""Large files that change a little: a log and a SQLite database. Their text is lines of real source files."""

import itertools
import random
import sqlite3
import sysconfig
from contextlib import closing
from functools import cache
from pathlib import Path

_CHANGED_ROWS, _APPENDED_BYTES = 20, 1_000_000


def write_log(path: Path, size: int, *, seed: int = 0) -> Path:
    """Appends that many bytes."""
    chance, lines = random.Random(seed), _lines()
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as log:
        stop, moments = log.tell() + size, itertools.count(log.tell())
        while log.tell() < stop:
            start = chance.randrange(len(lines) // 50)
            log.writelines(
                f"10:{moment // 6000 % 60:02}:{moment / 100 % 60:06.3f} INFO worker-{start % 8} {line}\n"
                for moment, line in zip(moments, lines[start : start + 200], strict=False)
            )
    return path


def append_to_log(path: Path, *, seed: int) -> None:
    write_log(path, _APPENDED_BYTES, seed=seed)


def write_database(path: Path, size: int) -> Path:
    chance, lines = random.Random(0), _lines()
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, owner TEXT, score REAL, body TEXT)")
        while path.stat().st_size < size:
            starts = (chance.randrange(len(lines)) for _ in range(5000))
            rows = [
                (f"user-{each % 997}", chance.random(), "\n".join(lines[each : each + 12])) for each in starts
            ]
            with database:
                database.executemany("INSERT INTO notes (owner, score, body) VALUES (?, ?, ?)", rows)
    return path


def update_rows(path: Path, *, seed: int) -> None:
    chance = random.Random(seed)
    with closing(sqlite3.connect(path)) as database, database:
        [last] = database.execute("SELECT max(id) FROM notes").fetchone()
        changes = [(chance.random(), chance.randint(1, last)) for _ in range(_CHANGED_ROWS)]
        database.executemany("UPDATE notes SET score = ? WHERE id = ?", changes)


@cache
def _lines() -> list[str]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return [
        line for each in modules for line in each.read_text(encoding="utf-8").splitlines() if line.strip()
    ]
