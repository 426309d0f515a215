"""Keeping SQLite's journals (`-wal`, `-journal` and `-shm` files) out of a push, and safe in a pull.

A database is read together with its journal, and stored as one file. 0.1.0 did store journals. Such a journal
stays in the session until the database that needs it is replaced.
"""

from collections.abc import Container, Iterable

from holdall._disk.databases import JOURNAL, SIDE_FILES, WAL
from holdall._disk.stamps import Stamp
from holdall._workspace.local import Local
from holdall._workspace.reports import Skipped


def database_of(path: str) -> str | None:
    """The database that this path would be a journal of, judged by its name alone."""
    return path.rpartition("-")[0] if path.endswith(SIDE_FILES) else None


def with_journals(stamps: dict[str, Stamp]) -> dict[str, Stamp]:
    """Merges each journal's stamp into its database's, since a transaction may change only the journal."""
    for name in [each for each in stamps if each.endswith((WAL, JOURNAL))]:
        database, journal = name.rpartition("-")[0], stamps[name]
        if (stamp := stamps.get(database)) and stamp.is_file:
            changed = max(stamp.changed, journal.changed)
            stamps[database] = stamp._replace(inode=stamp.inode + journal.inode, changed=changed)
    return stamps


def leave_out(local: Local, entries: dict[str, Stamp], written: set[str], gone: set[str]) -> list[Skipped]:
    """Removes journals from `written`, and adds those that the session has to `gone`.

    A database and its stored journals are all left as they are while none of them has changed.
    """
    files, skipped = local.state.files, []
    named = [path for path in entries if path.endswith(SIDE_FILES)]
    # If the database cannot be read to tell, storing its journal alone would be worse than skipping it.
    found = {path for path, is_journal in local.reader.journals(named).items() if is_journal is not False}
    for database in {path.rpartition("-")[0] for path in found}:
        journals = found.intersection(database + each for each in SIDE_FILES)
        if all(
            each in files and files[each].stamp == list(local.root.stamp(each) or ())
            for each in (database, *journals)
        ):
            written -= {database, *journals}
            continue
        written -= journals
        gone |= journals & files.keys()
        reason = (
            f"what it holds is stored in {database}" if database in entries else "its database is not stored"
        )
        skipped += [Skipped(each, f"SQLite's own file: {reason}") for each in journals]
    return skipped


def still_needed(path: str, skipped: Container[str]) -> bool:
    """Whether this is the journal of a database that was skipped."""
    return database_of(path) in skipped


def release(local: Local, paths: Iterable[str]) -> dict[str, str]:
    """Makes paths safe to replace or remove. Returns the reason for each that is not."""
    files = local.state.files
    stored = {
        path: [
            path + each for each in (WAL, JOURNAL) if path + each in files and local.root.stamp(path + each)
        ]
        for path in paths
    }
    # SQLite must not fold in a journal that the session has, so there the journal is checked instead.
    errors = local.reader.release([each for path, journals in stored.items() for each in journals or [path]])
    reasons = {path: str(error.strerror) for path, error in errors.items()}
    for path, journals in stored.items():
        for journal in journals:
            now, known = local.root.stamp(journal), files[journal].stamp
            if journal in errors or (now and known and list(now) != known):
                reasons[path] = "its journal is in use, or has commits that are not yet pushed"
    return {path: reason for path, reason in reasons.items() if path in stored}


def has_any(local: Local, path: str) -> bool:
    """Whether something is named like a journal of this path. If not, the reader process need not start."""
    return any(local.root.stamp(path + each) for each in SIDE_FILES)


def beside(local: Local, path: str) -> dict[str, Stamp]:
    """The journals that lie beside this database, with their stamps."""
    found = local.reader.journals([path + each for each in SIDE_FILES])
    return {each: stamp for each in found if found[each] is True and (stamp := local.root.stamp(each))}
