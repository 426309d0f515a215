"""Which paths may differ between a folder and its state. Only reading them can tell for certain."""

from typing import NamedTuple

from holdall._workspace import journals, mounts
from holdall._workspace.local import Local
from holdall._workspace.reports import Skipped
from holdall._workspace.scan import Scan
from holdall._workspace.state import KEEP_MODE, State, mode_of
from holdall_service.protocol.names import UPLOADS_FOLDER
from holdall_service.protocol.paths import FOLDER_MODE, all_folders_of, is_within, unwritable_because


class Differences(NamedTuple):
    written: set[str]
    gone: set[str]
    skipped: list[Skipped]


def differences(local: Local, scan: Scan, *, force: bool = False) -> Differences:
    """Compares stamps with the known records. `written` is what may be new or changed."""
    state, entries = local.state, scan.entries
    unmounted = mounts.missing(local, force=force)
    written, folders = set(), []
    for path, stamp in entries.items():
        known = state.files.get(path)
        if known and known.stamp == list(stamp) and not (force and known.kept_as):
            continue
        if stamp.is_folder:
            folders.append(path)
        else:
            written.add(path)
    # A path that the scan skipped, or whose mount is missing, may still exist. It must not be deleted.
    unscanned = {each.path for each in (*scan.skipped, *unmounted)}
    gone = {
        path
        for path in state.files.keys() - entries.keys()
        if state.files[path].type != "upload" and not is_within(path, unscanned)
    }
    skipped = [*scan.skipped, *unmounted, *journals.leave_out(local, entries, written, gone)]
    _close_folders(state, scan, changed=written | gone)
    written |= _changed_folders(state, scan, folders)
    gone |= {
        each
        for each in folders
        if each not in written and (known := state.files.get(each)) and known.type in ("file", "link")
    }
    gone -= {each for each in state.open_folders if each in gone and state.files[each].type == "folder"}

    unmounted_paths = {each.path for each in unmounted}
    in_attachments = {path for path in written if path.startswith(f"{UPLOADS_FOLDER}/")} - state.files.keys()
    foreign = local.uploads_of_other_sessions() if in_attachments else set()
    for path in list(written):
        if is_within(path, unmounted_paths):
            written.remove(path)
        elif path in foreign and path in in_attachments:
            written.remove(path)
            skipped.append(Skipped(path, "an upload of another session"))
        elif reason := unwritable_because(path, is_folder=entries[path].is_folder):
            written.remove(path)
            skipped.append(Skipped(path, reason))
    return Differences(written, gone, skipped)


def _close_folders(state: State, scan: Scan, *, changed: set[str]) -> None:
    """Forgets each open folder of a killed pull in which the user has since changed something.

    Until then the folder counts as the pull's unfinished work, and is not pushed. One that does not have its
    final mode yet stays open.
    """
    if state.open_folders:
        used = all_folders_of(changed) & state.open_folders.keys()
        state.update(
            open_folders={
                each: None
                for each in used
                if each not in scan.entries
                or state.open_folders[each] in (KEEP_MODE, mode_of(scan.entries[each], None))
            }
        )


def _changed_folders(state: State, scan: Scan, folders: list[str]) -> set[str]:
    """The folders to push. One needs an entry in the session if it is empty or its mode is not the default.

    Once it has an entry, it keeps that for as long as it exists.
    """
    changed, with_own_mode = set(), set()
    for path in folders:
        stamp, known = scan.entries[path], state.files.get(path)
        if path in state.open_folders:
            continue
        if known and known.type == "folder":
            if known.mode != mode_of(stamp, known) or not (known.base or stamp.size):
                changed.add(path)
        elif not stamp.size:
            changed.add(path)
        elif mode_of(stamp, None) != FOLDER_MODE:
            with_own_mode.add(path)
    if with_own_mode:
        changed |= with_own_mode & all_folders_of(scan.entries)
    if changed:
        changed -= (
            all_folders_of(path for path, known in state.files.items() if known.type == "upload")
            - state.files.keys()
        )
    return changed
