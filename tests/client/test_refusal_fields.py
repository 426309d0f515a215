"""Errors carry the service's `limit` and `item`, and uploads that share a request rely on them."""

import asyncio
import json

import httpx
import pytest

from holdall import AsyncHoldall, HoldallError, LimitExceeded, NotFound

# Small files travel inside the request. Larger ones are begun, and then PUT.
SMALL, LARGE = 100, 130 * 1024
FILE_BYTES = 140 * 1024
TOO_LARGE = FILE_BYTES + 1


@pytest.fixture
def requests(monkeypatch):
    """`files` has the names in each request that offers files. `meanwhile` runs once, during the first."""

    class Requests:
        files = []  # noqa: RUF012
        meanwhile = None

    send = httpx.AsyncClient.send

    async def recording(client, request, **options):
        if request.method == "POST" and request.url.path.endswith(("/uploads", "/attachments")):
            Requests.files.append([file["name"] for file in json.loads(await request.aread())["files"]])
            if len(Requests.files) == 1 and Requests.meanwhile:
                await Requests.meanwhile()
        return await send(client, request, **options)

    monkeypatch.setattr(httpx.AsyncClient, "send", recording)
    return Requests


def upload_separately(tenant, sizes, *, calls=None, **limits):
    """One call for each file, all at once. Gives the limit that refused each, or None."""
    session_id = tenant.session(limits=limits).id

    async def main():
        async with AsyncHoldall(tenant.stack.url, tenant.token()) as client:
            session = client.session(session_id)
            tasks = [
                asyncio.create_task(session.upload(bytes([place]) * size, name=str(place)))
                for place, size in enumerate(sizes)
            ]
            if calls is not None:
                calls.extend(tasks)
            return await asyncio.gather(*tasks, return_exceptions=True)

    def outcome(result):
        if isinstance(result, asyncio.CancelledError):
            return "cancelled"
        return result.limit if isinstance(result, BaseException) else None

    return list(map(outcome, asyncio.run(main())))


def test_an_error_has_the_limit_and_the_item(client, tenant, tmp_path):
    paths = [tmp_path / name for name in "abc"]
    for path, size in zip(paths, [1, 11, 1], strict=True):
        path.write_bytes(b"x" * size)
    with pytest.raises(LimitExceeded) as raised:
        client.session(tenant.session(limits={"file_bytes": 10}).id).upload_many(paths)
    assert (raised.value.limit, raised.value.item) == ("file_bytes", 1)


def test_fields_that_do_not_apply_are_none(client):
    with pytest.raises(NotFound) as raised:
        client.session("absent").info()
    assert (raised.value.limit, raised.value.item) == (None, None)


def test_invalid_parameters_give_the_item_from_their_location(session, monkeypatch):
    """The client checks what it sends, so this takes a service that is stricter than it is."""
    body = {"code": "invalid_parameters", "detail": [{"loc": ["body", "files", 3, "name"], "msg": "No."}]}

    async def refusing(_, request, **options):
        return httpx.Response(422, json=body, request=request)

    monkeypatch.setattr(httpx.AsyncClient, "send", refusing)
    with pytest.raises(HoldallError) as raised:
        session.info()
    assert (raised.value.limit, raised.value.item) == (None, 3)


@pytest.mark.parametrize(
    ("sizes", "file_bytes"),
    [
        ([SMALL] * 5 + [SMALL + 1] + [SMALL] * 6, SMALL),
        ([LARGE] * 5 + [TOO_LARGE] + [LARGE] * 2, FILE_BYTES),
        ([SMALL, LARGE, SMALL, SMALL, SMALL, TOO_LARGE, LARGE], FILE_BYTES),
    ],
    ids=["small", "large", "mixed"],
)
def test_the_named_file_fails_and_is_not_sent_again(tenant, requests, sizes, file_bytes):
    outcomes = upload_separately(tenant, sizes, file_bytes=file_bytes)
    assert outcomes == ["file_bytes" if size > file_bytes else None for size in sizes]
    offered = [name for names in requests.files for name in names]
    assert offered.count("5") == 1
    assert max(map(offered.count, offered)) <= 2


def test_a_small_file_is_named_among_the_small_ones(tenant):
    sizes = [LARGE, SMALL, SMALL, SMALL + 1, SMALL]
    assert upload_separately(tenant, sizes, file_bytes=SMALL) == [
        "file_bytes",
        None,
        None,
        "file_bytes",
        None,
    ]


def test_a_call_that_is_cancelled_meanwhile_shifts_the_blame_to_no_other(tenant, requests):
    calls = []

    async def cancel_the_first():
        calls[0].cancel()
        await asyncio.wait(calls[:1])

    requests.meanwhile = cancel_the_first
    outcomes = upload_separately(tenant, [SMALL, SMALL + 1, SMALL, SMALL], calls=calls, file_bytes=SMALL)
    assert outcomes == ["cancelled", "file_bytes", None, None]


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_calls_that_fit_succeed_when_another_would_overfill_the_session(tenant, size):
    outcomes = upload_separately(tenant, [size, 5 * size, size, size], session_bytes=4 * size)
    assert outcomes == [None, "session_bytes", None, None]


def test_many_bad_files_do_not_cost_quadratic_traffic(tenant, requests):
    assert upload_separately(tenant, [SMALL + 1] * 64, file_bytes=SMALL) == ["file_bytes"] * 64
    assert sum(map(len, requests.files)) <= 64 * 8
