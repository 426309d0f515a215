"""Conditional changes, conflict copies, and finding out what an unanswered request did."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import backstage
from tests.support.tenants import deleted, ok, refusal, sha256, written


def try_keeping(session, *changes, **options):
    body = {"changes": changes, "conflict_mark": "m"}
    return session.http.post(f"{session.path}/workspace/changes", json=body, **options)


def keeping(session, *changes, **options):
    return ok(try_keeping(session, *changes, **options))["changes"]


def recover(session, key, *paths):
    body = {"idempotency_key": key, "paths": paths}
    return ok(session.http.post(f"{session.path}/workspace/recover", json=body))


def files(session):
    listed = session.listing()["attachments"].items()
    return {each["ref"]["local_path"].partition("/")[2]: session.read(key) for key, each in listed}


def test_a_change_applies_only_at_its_version_and_a_refusal_names_the_paths(session):
    session.change(written("a", b"1", if_version=0), written("b", b"1"), written("gone", b"1"))
    session.change(written("a", b"2", if_version=1), deleted("gone", if_version=1))
    response = session.try_change(
        written("fine", b"3", if_version=0),
        written("a", b"3", if_version=1),
        deleted("b", if_version=2),
        written("gone", b"3", if_version=1),
    )
    assert (*refusal(response), response.json()["paths"]) == (409, "version_conflict", ["a", "b", "gone"])
    assert (files(session), len(backstage.objects(session, "bundles"))) == ({"a": b"2", "b": b"1"}, 2)
    session.write("gone", b"again", if_version=0)


@pytest.mark.slow
def test_of_ten_writers_at_one_version_one_wins_and_none_is_lost(session):
    session.write("a.txt", b"base")
    with ThreadPoolExecutor(10) as pool:
        results = list(
            pool.map(lambda n: keeping(session, written("a.txt", b"%d" % n, if_version=1)), range(10))
        )
    stored = files(session)
    assert [stored[each["kept_as"] or "a.txt"] for [each] in results] == [b"%d" % n for n in range(10)]
    assert sum(each["conflict"] for [each] in results) == 9


def test_a_write_that_loses_is_kept_beside_the_winner(session):
    session.change(*(written(path, b"theirs") for path in ("r.md", "same", "kept", "out", "dir/x")))
    results = keeping(
        session,
        written("r.md", b"mine", if_version=0),
        written("same", b"theirs", if_version=0),
        deleted("kept", if_sha256=[sha256(b"older")]),
        written("out/a", b"a"),
        written("out/sub/b", b"b"),
        written("dir", b"d"),
        written("fine", b"f"),
    )
    assert [(each["conflict"], each["kept_as"]) for each in results] == [
        (True, "r.conflict-m.md"),
        (False, None),
        (True, None),
        (True, "out.conflict-m/a"),
        (True, "out.conflict-m/sub/b"),
        (True, "dir.conflict-m"),
        (False, None),
    ]
    assert files(session) == dict.fromkeys(["r.md", "same", "kept", "out", "dir/x"], b"theirs") | {
        "r.conflict-m.md": b"mine",
        "out.conflict-m/a": b"a",
        "out.conflict-m/sub/b": b"b",
        "dir.conflict-m": b"d",
        "fine": b"f",
    }


@pytest.mark.parametrize("path", ["n" * 251 + ".txt", "é" * 127, "/".join(["d" * 254] * 4) + "/a.b"], ids=len)
def test_the_longest_names_still_get_a_copy(session, path):
    session.write(path, b"theirs")
    [result] = keeping(session, written(path, b"mine", if_version=0))
    assert "conflict" in result["kept_as"]
    session.write(result["kept_as"], b"a path that can be written again", if_version=1)


def test_a_repeat_and_a_recovery_give_the_versions_of_the_first_time(session):
    session.change(written("same", b"1"), written("lost", b"1"))
    changes = [written("same", b"1"), written("lost", b"2", if_version=0), written("new", b"2")]
    key = {"headers": {"Idempotency-Key": "once"}}
    first = keeping(session, *changes, **key)
    session.change(*(written(path, b"later") for path in ("same", "new", first[1]["kept_as"])))
    assert keeping(session, *changes, **key) == first
    assert recover(session, "once", "same", "lost", "new") == {"changes": first, "uploads": []}


def test_a_request_that_recovery_did_not_find_cannot_land_later(session):
    key = {"headers": {"Idempotency-Key": "late"}}
    file = {"name": "big", "size": 3, "sha256": sha256(b"big"), "purpose": "workspace"}
    [upload] = ok(session.try_begin(file, **key))["uploads"]
    left = {"upload_id": upload["upload_id"], "size": 3, "sha256": sha256(b"big"), "patch": None}
    assert (
        recover(session, "late", "a") == recover(session, "late", "a") == {"changes": None, "uploads": [left]}
    )
    assert refusal(try_keeping(session, written("a", b"1"), **key)) == (409, "idempotency_mismatch")
    assert session.events() == []


def test_only_an_uploads_own_paths_are_reserved(session):
    folder = f"attachments/{session.add('in put.csv', b'input')}"
    pending = f"attachments/{session.begin('later.txt', b'x')['upload_id']}/later.txt"
    cited = f"attachments/{session.write('plot.png', b'1')}/v7/plot.png"
    for path in (
        f"{folder}/in put.csv",
        f"{folder}/in_put.csv",
        f"{folder}/in put.csv/x",
        folder,
        pending,
        cited,
    ):
        assert refusal(session.try_change(written(path, b"mine"))) == (400, "invalid_path"), path
    session.change(written(f"{folder}/in.clean.csv", b"1"), written("attachments/logo.png", b"1"))
    assert keeping(session, written(f"{folder}/in put.csv", b"input"))[0]["change_type"] is None
    [edited] = keeping(session, written(f"{folder}/in put.csv", b"edited"))
    assert edited["kept_as"] == f"{folder}/in put.conflict-m.csv"
