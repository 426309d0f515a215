import base64
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from holdall_service.content.members import read_member
from holdall_service.protocol.errors import Refusal
from holdall_service.protocol.workspaces import Change
from tests.support import backstage
from tests.support.history import folds_of
from tests.support.samples import PNG, noise
from tests.support.tenants import MIB, deleted, ok, refusal, sha256, written


def deflate(data):
    return zlib.compress(data, wbits=-15)


def deflated(path, data, **fields):
    return written(path, deflate(data), **{"encoding": "deflate", "size": len(data), **fields})


def paths(session):
    return sorted(record["extra"]["relative_path"] for record in session.listing()["attachments"].values())


def counts(session):
    info = session.info()
    return info["files"], info["versions"], info["bytes"], info["pending_bytes"]


def history(session, file_id):
    return ok(session.http.get(f"{session.path}/artifacts/{file_id}/versions"))["versions"]


def staged(session, data, **fields):
    upload = session.begin("big.bin", data, purpose="workspace", **fields)
    session.put_all(upload, data)
    [upload] = session.complete(upload)
    assert upload["state"] == "staged"
    return upload["upload_id"]


def test_a_path_keeps_its_id_and_every_version_stays_readable(session):
    file_id = session.write("src/a.py", b"one")
    session.change(deflated("src/a.py", b"two" * 100), node_id="second")
    session.change(deleted("src/a.py"))
    assert (paths(session), session.get(file_id).status_code) == ([], 404)
    session.write("src/a.py", b"four")
    assert [(e["change_type"], e["attachment_id"], e["version"], e["node_id"]) for e in session.events()] == [
        ("created", file_id, 1, "node"),
        ("updated", file_id, 2, "second"),
        ("deleted", file_id, 3, "node"),
        ("created", file_id, 4, "node"),
    ]
    assert [session.read(file_id, version=n) for n in (1, 2, 4)] == [b"one", b"two" * 100, b"four"]
    assert [each["deleted"] for each in history(session, file_id)] == [False, False, True, False]
    assert refusal(session.get(file_id, version=5)) == (404, "attachment_not_found")
    assert counts(session) == (1, 3, 307, 0)


def test_a_record_and_an_event_say_where_the_file_lies(session):
    file_id = session.write("out/plot.jpg", PNG, name="Sales", description="By month")
    record, [event] = session.listing()["attachments"][file_id], session.events()
    assert record["extra"] == {"node_id": "node", "relative_path": "out/plot.jpg", "hook": "workspace_scan"}
    assert (record["kind"], record["ref"]["mime_type"]) == ("image", "image/png")
    assert (event["relative_path"], event["workspace_path"]) == (
        "out/plot.jpg",
        "code_workspace/out/plot.jpg",
    )
    session.write("out/plot.jpg", PNG + b"\0")
    record = session.listing()["attachments"][file_id]
    assert (record["ref"]["name"], record["description"]) == ("Sales", "By month")


def test_only_a_real_change_is_an_event(session):
    session.write("run.sh", b"echo")
    assert session.change(written("run.sh", b"echo"), deleted("never.txt"))[0]["change_type"] is None
    session.change(deleted("run.sh", if_sha256=[sha256(b"other")]))
    session.write("run.sh", b"echo", executable=True)
    assert [(e["change_type"], e["executable"]) for e in session.events()] == [
        ("created", False),
        ("updated", True),
    ]


def test_a_repeated_request_has_no_second_effect_even_after_another_write(session):
    key = {"headers": {"Idempotency-Key": "once"}}
    first = session.change(written("a", b"1"), **key)
    file_id = session.write("a", b"2")
    assert session.change(written("a", b"1"), **key) == first
    assert (session.read(file_id), len(session.events())) == (b"2", 2)
    assert refusal(session.try_change(written("a", b"3"), **key)) == (409, "idempotency_mismatch")
    assert len(backstage.objects(session, "bundles")) == 2


@pytest.mark.slow
def test_ten_writers_of_one_path_make_ten_versions(session):
    with ThreadPoolExecutor(10) as pool:
        [file_id] = set(pool.map(lambda n: session.write("shared.txt", b"%d" % n), range(10)))
    assert sorted(session.read(file_id, version=n + 1) for n in range(10)) == [b"%d" % n for n in range(10)]


@pytest.mark.parametrize(
    "path",
    [
        *["", "../x", "/x", "a/../../x", "..\\x", "C:\\x", "a//b", "./a", "a/", "a\r\nb", "a\0"],
        *[
            "attachments/attachments_manifest.json",
            "attachments",
            ".holdall/lock",
            ".HOLDALL/lock",
            "n" * 256,
            "d/" * 64 + "x",
        ],
    ],
    ids=lambda path: ascii(path[:20]),
)
def test_an_unsafe_path_refuses_the_whole_request(session, path):
    assert refusal(session.try_change(written("fine.txt", b"a"), written(path, b"b"))) == (
        400,
        "invalid_path",
    )
    assert (paths(session), backstage.objects(session, "bundles")) == ([], [])


def test_a_path_is_never_both_a_file_and_a_folder(session, stack):
    session.change(written("a/b/c", b"1"), *(written(f"many/{n}", b"") for n in range(60)))
    stack.wait_idle()
    for clash in (
        [written("a", b"2")],
        [written("a/b/c/d", b"2")],
        [written("x", b"2"), written("x/y", b"2")],
    ):
        assert refusal(session.try_change(*clash)) == (409, "path_conflict")
    assert len(backstage.objects(session, "bundles")) == 1
    session.change(written("a", b"2"), deleted("a/b/c"))
    session.change(written("a/b", b"3"), deleted("a"))
    assert [e["change_type"] for e in session.events(after=61)] == ["deleted", "created"] * 2


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (written("a", b"jello", sha256=sha256(b"hello")), "content_mismatch"),
        (written("a", b"hello", size=4), "content_mismatch"),
        (deflated("a", bytes(200 * MIB), size=10), "content_mismatch"),
        (deflated("a", b"hello", size=6), "content_mismatch"),
        (written("a", deflate(b"hello") + b"hidden", encoding="deflate", size=5), "content_mismatch"),
        (written("a", deflate(b"hello")[:-1], encoding="deflate", size=5), "content_mismatch"),
        (deflated("a", bytes(MIB + 1)), "limit_exceeded"),
        ({"path": "a", "content": "not base64!"}, "bad_request"),
        ({"path": "a", "content": "é"}, "bad_request"),
        ({"path": "a"}, "invalid_parameters"),
        ({"path": "a", "upload_id": "0" * 32}, "upload_not_found"),
    ],
    ids=range(11),
)
def test_a_bundle_that_lies_stores_nothing(session, change, code):
    assert refusal(session.try_change(written("fine.txt", b"a"), change))[1] == code
    assert (counts(session), backstage.objects(session, "bundles")) == ((0, 0, 0, 0), [])


def test_a_bundle_that_inflates_past_the_limit_is_refused(session):
    assert (
        refusal(session.try_change(*(deflated(f"{n}", bytes(MIB)) for n in range(65))))[1] == "limit_exceeded"
    )


@settings(max_examples=1500)
@given(st.binary(max_size=40), st.integers(1, 60), st.data())
@pytest.mark.slow
def test_the_reader_takes_a_mangled_member_only_if_zlib_reads_it_as_declared(seed, repeats, draw):
    data = seed * repeats
    packed = bytearray(deflate(data))
    for _ in range(draw.draw(st.integers(0, 3))):
        at = draw.draw(st.integers(0, len(packed)))
        packed[at : at + draw.draw(st.integers(0, 2))] = draw.draw(st.binary(max_size=2))
    size = max(0, len(data) + draw.draw(st.sampled_from([0, 0, 0, -1, 1])))
    change = Change(path="a", content=base64.b64encode(packed).decode(), encoding="deflate", size=size)
    try:
        member = read_member(change, "a")
    except Refusal:
        assert (bytes(packed), size) != (deflate(data), len(data))
    else:
        inflated = zlib.decompress(packed, -15)
        assert member.examined[:3] == (sha256(inflated), size, zlib.crc32(inflated))
        assert member.packed == (packed if len(packed) < size else inflated)


@pytest.mark.parametrize("limits", [{"session_files": 2}, {"session_bytes": 5}, {"file_bytes": 3}])
def test_a_request_past_a_limit_changes_nothing(tenant, limits):
    session = tenant.session(limits=limits)
    session.write("old", b"1")
    response = session.try_change(deleted("old"), written("a", b"22"), written("b", b"4444"))
    assert refusal(response) == (400, "limit_exceeded")
    assert next(iter(limits)) in response.text
    assert (paths(session), len(backstage.objects(session, "bundles"))) == (["old"], 1)


def test_a_bundled_file_is_served_safely_with_ranges_and_a_link(session, tenant):
    page = b"<html><script>alert(1)</script></html>\r\n\xc3\xa9" * 50
    empty, file_id = (
        each["attachment_id"] for each in session.change(written("e.py", b""), written("é.html", page))
    )
    assert session.read(empty) == b""
    meta = ok(session.get(file_id))
    assert base64.b64decode(meta["data_uri"].partition(",")[2]) == page
    as_json = ok(session.get(file_id, mode="stream", redirect=False))["redirect_url"]
    for response in (
        session.get(file_id, mode="stream"),
        tenant.bare.get(meta["url"]),
        tenant.bare.get(as_json),
    ):
        assert response.content == page
        assert response.headers["Content-Disposition"].startswith("attachment;")
        assert response.headers["Content-Security-Policy"].startswith("sandbox")
    for asked, expected in {"1-4": page[1:5], "-3": page[-3:], "2000-9999": page[2000:]}.items():
        response = tenant.bare.get(meta["url"], headers={"Range": f"bytes={asked}"})
        assert (response.status_code, response.content) == (206, expected)
    assert tenant.bare.get(meta["url"], headers={"Range": "bytes=9999-"}).status_code == 416


def test_a_link_and_a_token_cannot_stand_in_for_each_other(session, tenant):
    file_id = session.write("a.txt", b"a")
    link = ok(session.get(file_id))["url"]
    as_token = {"Authorization": f"Bearer {link.rpartition('/')[2]}"}
    assert tenant.bare.get(session.path, headers=as_token).status_code == 401
    assert tenant.bare.get(f"/api/links/{tenant.token()}").status_code == 403
    session.purge(file_id)
    assert tenant.bare.get(link).status_code == 404


@pytest.mark.slow
def test_a_large_file_is_staged_and_makes_no_event_until_a_change_takes_it(session, tenant):
    data = noise(9 * MIB)
    session.http.headers.update(tenant.headers("workspace read"))
    assert refusal(session.try_begin({"name": "a", "size": 1})) == (403, "forbidden")
    upload_id = staged(session, data)
    assert (session.events(), counts(session)) == ([], (0, 0, 0, len(data)))
    assert (
        refusal(session.try_change({"path": "a", "upload_id": upload_id, "size": 1}))[1] == "content_mismatch"
    )
    [change] = session.change({"path": "data/big.bin", "upload_id": upload_id})
    again = session.begin("again", data, purpose="workspace", sha256=sha256(data))
    assert again["parts"] == []
    session.change({"path": "copy.bin", "upload_id": again["upload_id"]})
    backstage.sweep_in(tenant.stack, 25 * backstage.HOUR)
    assert session.read(change["attachment_id"]) == data
    assert (counts(session), len(backstage.objects(session))) == ((2, 2, len(data), 0), 1)


def test_a_staged_upload_that_nothing_takes_expires(session, stack):
    upload_id = staged(session, b"forgotten")
    backstage.sweep_in(stack, 25 * backstage.HOUR)
    assert (counts(session), backstage.objects(session)) == ((0, 0, 0, 0), [])
    assert refusal(session.try_change({"path": "a", "upload_id": upload_id})) == (404, "upload_not_found")


@pytest.mark.slow
def test_a_purge_erases_every_version_from_its_bundles_and_spares_the_rest(session, tenant, stack):
    secrets = [noise(100, seed) for seed in range(40)]
    [target, neighbour, twin] = session.change(
        written("private/secret.txt", secrets[0]),
        written("private/b", b"neighbour"),
        written("twin", secrets[1]),
    )
    for data in secrets[1:]:
        session.write("private/secret.txt", data)
    file_id = target["attachment_id"]
    assert refusal(session.purge(file_id, headers=tenant.headers("upload workspace"))) == (403, "forbidden")
    ok(session.purge(file_id), 204)
    stack.wait_idle()
    assert [n for n, data in enumerate(secrets) if data in backstage.stored_bytes(session, "bundles")] == [1]
    stored = "".join(backstage.items(session))
    assert not any(text in stored for text in ("secret.txt", sha256(secrets[0]), sha256(secrets[39])))
    assert [session.read(each["attachment_id"]) for each in (neighbour, twin)] == [b"neighbour", secrets[1]]
    bundles = set(backstage.objects(session, "bundles")) - set(folds_of(session))
    assert (counts(session), len(bundles)) == ((2, 2, 109, 0), 1)
    assert refusal(session.try_change(written("private", b"a"))) == (409, "path_conflict")

    assert session.write("private/secret.txt", secrets[0]) == file_id
    assert [each["version"] for each in history(session, file_id)] == [42]
    assert (session.read(file_id), session.get(file_id, version=1).status_code) == (secrets[0], 404)


def test_a_bundled_file_can_be_copied_and_its_bytes_reused_by_an_upload(session, tenant):
    data = b"shared " * 100
    file_id, other = session.write("a.txt", data), tenant.session()
    request = {"from_session": session.id, "attachment_ids": [file_id]}
    [copy] = ok(other.http.post(f"{other.path}/copies", json=request))["uploads"]
    upload = session.begin("b.txt", data, sha256=sha256(data))
    session.purge(file_id)
    assert other.read(copy["upload_id"]) == session.read(upload["upload_id"]) == data


@pytest.mark.slow
def test_one_change_costs_the_same_in_a_large_workspace(session, stack):
    def cost(data):
        with backstage.counted_calls(stack) as calls:
            session.write("src/main.py", data)
        return calls

    cost(b"first")
    small = cost(b"second")
    for start in (0, 1500):
        session.change(*(written(f"lib/{n % 50}/{n}.py", b"%d" % n) for n in range(start, start + 1500)))
    assert cost(b"third") <= small
    assert small.total() <= 8
