"""Links, folders, modes and times in a zip, as the programs that extract it leave them."""

import io
import json
import stat
import zipfile
from datetime import UTC, datetime

import pytest

from holdall_service.handlers import runtime
from tests.support import backstage
from tests.support.samples import noise
from tests.support.tenants import ok, written
from tests.support.zips import (
    MANIFEST,
    READERS,
    download,
    entries,
    extract,
    finished,
    in_first_release_layout,
    request,
)

SECOND = 10**9
# An odd second, which a DOS time cannot hold.
THEN = 1_700_000_001 * SECOND
# In POSIX's notation, which needs no zone files.
ZONES = ["UTC", "NPT-5:45", "PST8PDT,M3.2.0,M11.1.0"]


def link(path, target, **fields):
    return {"path": path, "link": target, **fields}


def folder(path, **fields):
    return {"path": path, "folder": True, **fields}


def zipped(session):
    return session.http.get(f"{session.path}/download").content


def close(session):
    ok(session.http.post(f"{session.path}/close"))
    session.tenant.stack.wait_idle()


def described(data):
    """Each member but the manifest, with all that the zip says of it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {
            info.filename.split("/", 2)[2]: (info.external_attr, info.extra, archive.read(info))
            for info in archive.infolist()
            if not info.filename.endswith(MANIFEST)
        }


@pytest.mark.parametrize("reader", READERS)
def test_links_folders_modes_and_times_come_back_in_any_zone(session, reader, tmp_path_factory):
    session.change(
        written("private/key", b"key", mode=0o600, mtime_ns=THEN),
        written("run.sh", b"echo " * 50, mode=0o750, mtime_ns=THEN + SECOND),
        folder("private", mode=0o700, mtime_ns=THEN + 2 * SECOND),
        folder("private/logs", mtime_ns=THEN + 3 * SECOND),
        link("private/current", "key"),
    )
    data = zipped(session)
    for zone in ZONES:
        root = extract(reader, session, data, tmp_path_factory.mktemp("zone"), zone=zone)
        found = [(root / path).lstat() for path in ("private/key", "run.sh", "private", "private/logs")]
        assert [(stat.filemode(each.st_mode), each.st_mtime_ns - THEN) for each in found] == [
            ("-rw-------", 0),
            ("-rwxr-x---", SECOND),
            ("drwx------", 2 * SECOND),
            ("drwxr-xr-x", 3 * SECOND),
        ]
        assert str((root / "private/current").readlink()) == "key"


@pytest.mark.parametrize("reader", READERS)
def test_a_time_is_as_exact_as_the_program_can_read_and_no_two_change_order(session, reader, tmp_path):
    years = [1960, 1975, 2024, 2040, 2107, 2200]
    times = [int(datetime(year, 6, 1, tzinfo=UTC).timestamp()) * SECOND + 999_999_900 for year in years]
    session.change(*(written(str(each), b"", mtime_ns=each) for each in [*times, -(2**63), 2**63 - 1]))
    data = zipped(session)
    root = extract(reader, session, data, tmp_path, zone=ZONES[2])
    whole_seconds = [min(max(each // SECOND, 0), 2**32 - 1) * SECOND for each in times]
    assert [(root / str(each)).stat().st_mtime_ns for each in times] == (
        times if reader == "7z" else whole_seconds
    )
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        dos_years = {info.filename.rpartition("/")[2]: info.date_time[0] for info in archive.infolist()}
    assert [dos_years[str(each)] for each in times] == [1980, 1980, 2024, 2040, 2107, 2107]


def test_the_manifest_lists_ordinary_files_alone(session):
    file_id = session.write("a.txt", b"a")
    session.change(link("b.txt", "a.txt"), folder("logs"))
    found = download(session)
    assert list(json.loads(found.pop(MANIFEST))) == [file_id]
    assert found == {"a.txt": b"a", "b.txt": b"a.txt", "logs/": b""}


def test_a_cached_zip_is_not_served_after_a_new_link_folder_or_mode(session):
    seen = []
    for change in (written("a", b"a"), link("b", "a"), folder("c"), written("a", b"a", mode=0o600)):
        session.change(change)
        seen.append(described(zipped(session)))
    assert [len(each) for each in seen] == [1, 2, 3, 3]
    assert seen[3]["a"][0] >> 16 == stat.S_IFREG | 0o600


def test_uploads_and_the_manifest_never_give_way_to_workspace_files(session):
    plain, renamed = session.add("in.csv", b"plain"), session.add("a b?.csv", b"renamed")
    rivals = [f"attachments/{plain}/IN.csv", f"attachments/{plain.upper()}/in.csv"]
    rivals += [f"attachments/{renamed}/a b_.csv", "attachments/Attachments_Manifest.json", "ATTACHMENTS"]
    session.change(*(written(path, b"rival") for path in rivals))
    found = download(session)
    assert len(json.loads(found[MANIFEST])) == len({name.lower() for name in found}) - 1 == 7
    assert found[f"attachments/{plain}/in.csv"] == b"plain"
    assert found[f"attachments/{renamed}/a b_.csv"] == b"renamed"


# 7-Zip refuses links that go up or pass through other links.
@pytest.mark.parametrize("reader", ["unzip", "bsdtar"])
def test_a_link_reaches_what_was_renamed(session, reader, tmp_path):
    session.change(
        *(written(path, path.encode()) for path in ("Runs/12:30.log", "runs/12:30.log", "a?")),
        link("bin/last", "../runs/12:30.log"),
        link("all?", "runs"),
        link("through", "all?/12:30.log"),
        link("broken", "a_"),
        link("drive", "C:secrets"),
    )
    root = extract(reader, session, zipped(session), tmp_path)
    assert (root / "bin/last").read_bytes() == (root / "through").read_bytes() == b"runs/12:30.log"
    assert ((root / "broken").is_symlink(), (root / "broken").exists()) == (True, False)
    assert str((root / "drive").readlink()) == "C_secrets"


# HFS+ ignores U+200C in a name, and NTFS gives `longfoldername` the alias `LONGFO~1`.
@pytest.mark.parametrize(
    ("name", "alias"), [("dir", "DIR"), ("dir", "d\u200cir"), ("longfoldername", "LONGFO~1")]
)
def test_no_member_follows_a_link_that_a_file_system_could_take_for_its_folder(session, name, alias):
    """Written through the first link, the second would lie at the top and lead outside."""
    session.change(link(name, "."), link(f"{alias}/up", ".."), written(f"{alias}/file", b"1"))
    found = download(session)
    assert list(found.values())[-2:] == [b"..", b"."]
    last = list(found)[-1]
    assert not any(each.lower().startswith(f"{last.lower()}/") for each in found)


def test_a_prefix_chooses_links_and_folders_and_other_filters_choose_files(session):
    session.change(
        *(folder(path, mode=0o700) for path in ("top", "top/out", "top/out/empty.txt", "other")),
        written("top/out/a.txt", b"a"),
        link("top/out/b.txt", "a.txt"),
        link("c.txt", "top"),
    )

    def chosen(**filters):
        archive = finished(session, request(session, **filters))
        return entries(session, session.tenant.bare.get(archive["url"])).keys() - {MANIFEST}

    file_with_folders = {"top/", "top/out/", "top/out/a.txt"}
    assert chosen(prefix="top/out/") == file_with_folders | {"top/out/b.txt", "top/out/empty.txt/"}
    assert chosen(include_ext="txt") == chosen(include_mime="text/") == file_with_folders
    assert chosen(prefix="other/") == {"other/"}
    assert chosen(include_ext="png") == set()


@pytest.mark.slow
def test_a_cleaned_sessions_rebuilt_archive_loses_only_what_was_purged(tenant, stack, tmp_path):
    session = tenant.session(clean_on_close=True)
    session.add("in?.txt", b"text " * 100)
    session.change(
        written("private/a?", noise(100), mode=0o600, mtime_ns=-THEN + 100),
        folder("private", mode=0o700, mtime_ns=THEN),
        link("last", "private/a?", mtime_ns=THEN + 100),
    )
    doomed = session.change(link("secret link", "secret target"), folder("secret folder"))
    close(session)
    expected = described(zipped(session))
    for change, name in zip(doomed, ["secret link", "secret folder/"], strict=True):
        ok(session.purge(change["attachment_id"]), 204)
        del expected[name]
        assert described(zipped(session)) == expected
    assert len(expected) == 4
    stack.wait_idle()
    assert b"secret" not in backstage.stored_bytes(session, "closed")
    assert (extract("unzip", session, zipped(session), tmp_path) / "last").read_bytes() == noise(100)


def test_a_purge_that_frees_a_name_leaves_links_and_records_right(tenant):
    session = tenant.session(clean_on_close=True)
    doomed, kept = session.write("Plot", b"doomed"), session.write("plot", b"kept")
    session.change(link("latest", "plot"))
    close(session)
    assert "archive_path" in json.loads(download(session)[MANIFEST])[kept]
    ok(session.purge(doomed), 204)
    found = download(session)
    assert json.loads(found.pop(MANIFEST)) == session.listing()["attachments"]
    assert found == {"plot": b"kept", "latest": b"plot"}


@pytest.mark.slow
def test_a_closing_archive_of_the_first_release_is_rebuilt_whole(tenant):
    session = tenant.session(clean_on_close=True)
    doomed = session.add("doomed", b"doomed")
    for name, data in {"in?.txt": b"text " * 100, "in.bin": noise(100), "empty": b""}.items():
        session.add(name, data)
    session.write("run.sh", b"echo " * 50, executable=True)
    close(session)
    original = zipped(session)
    [key] = backstage.objects(session, "closed")
    runtime.service().bucket.put(key, in_first_release_layout(original))
    ok(session.purge(doomed), 204)
    expected = described(original)
    del expected[f"attachments/{doomed}/doomed"]
    assert described(zipped(session)) == expected


@pytest.mark.slow
def test_a_purge_before_cleaning_has_run_keeps_the_other_uploads(tenant, stack, monkeypatch):
    """The rebuild is of a sequence before the cleaning, which scrubs the entries that the rebuild reads."""
    session = tenant.session(clean_on_close=True)
    doomed, kept = session.add("doomed", b"doomed"), session.add("kept", b"kept")
    worker, held = stack.functions.handlers["WorkerFunction"], []

    def close_and_hold_the_rest(event, context):
        if any(each["type"] == "archive" for each in session.events("events")):
            return held.append((event, context))
        return worker(event, context)

    with monkeypatch.context() as patched:
        patched.setitem(stack.functions.handlers, "WorkerFunction", close_and_hold_the_rest)
        close(session)
        ok(session.purge(doomed), 204)
        stack.wait_idle()
    for job in held:
        worker(*job)
        stack.wait_idle()
    assert download(session).keys() == {MANIFEST, f"attachments/{kept}/kept"}
