import asyncio
import threading
from contextlib import aclosing
from pathlib import Path

import pytest

from holdall import AsyncHoldall, LimitExceeded, LocalFileError, Unavailable
from tests.client.folders import fill
from tests.client.relay import ALWAYS, ends_with, is_put, pass_on, reply, stall


def test_uploads_and_a_follower_share_one_loop_and_an_async_token(through_relay, tenant):
    async def token():
        return tenant.token()

    async def scenario():
        async with through_relay(AsyncHoldall, token) as client:
            session = await client.create_session()

            async def follow():
                async with aclosing(session.events(follow=True)) as events:
                    return {(await anext(events)).attachment_id for _ in range(5)}

            uploads = (session.upload(str(number).encode(), name="a.txt") for number in range(5))
            seen, *stored = await asyncio.gather(follow(), *uploads)
            assert seen == {each.attachment_id for each in stored}

    asyncio.run(scenario())


def test_a_cancelled_upload_frees_its_quota_and_leaves_no_task(through_relay, relay):
    reached = threading.Event()
    relay.on(is_put, stall(reached))

    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            upload = asyncio.create_task(session.upload(b"hello", name="a.txt"))
            assert await asyncio.to_thread(reached.wait, 60)
            upload.cancel()
            with pytest.raises(asyncio.CancelledError):
                await upload
            assert (await session.info()).pending_uploads == 0
            assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(scenario())


@pytest.mark.parametrize("transport", ["websocket", "poll"])
def test_a_timeout_ends_a_wait_for_events(through_relay, transport):
    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(session.events(follow=True, transport=transport)), 0.5)
            await session.delete()

    asyncio.run(scenario())


def test_the_blocking_client_works_inside_a_running_loop(session):
    async def notebook_cell():
        return session.upload(b"hello", name="a.txt").size

    assert asyncio.run(notebook_cell()) == 5


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 200_000], ids=["inside the request", "by PUT"])
def test_separate_uploads_share_requests_and_each_fails_alone(through_relay, relay, size):
    contents = [bytes([number]) * size for number in range(20)]

    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session_id = (await client.create_session(limits={"file_bytes": size})).id

            def upload_each(contents):
                calls = (client.session(session_id).upload(each, name="a.bin") for each in contents)
                return asyncio.gather(*calls, return_exceptions=True)

            relay.heal()
            stored = await upload_each(contents)
            assert sum(request.to_api for request in relay.requests) <= 2
            assert [await client.session(session_id).read(each) for each in stored] == contents

            *before, refused, after = await upload_each([*contents[:6], bytes(size + 1), b"last"])
            assert isinstance(refused, LimitExceeded)
            assert [each.size for each in [*before, after]] == [size] * 6 + [4]
            assert (await client.session(session_id).info()).files == 27

    asyncio.run(scenario())


def test_cancelling_one_of_two_joined_uploads_stores_the_other_alone(through_relay, relay):
    reached, cancelled = threading.Event(), threading.Event()

    def hold(exchange):
        reached.set()
        cancelled.wait(60)
        pass_on(exchange)

    relay.on(ends_with("/uploads"), hold)

    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            unwanted, wanted = (
                asyncio.create_task(session.upload(each, name="a")) for each in (b"no", b"yes")
            )
            assert await asyncio.to_thread(reached.wait, 60)
            unwanted.cancel()
            await asyncio.wait([unwanted])
            cancelled.set()
            assert await session.read(await wanted) == b"yes"
            info = await session.info()
            assert (info.files, info.pending_uploads, relay.parts_sent()) == (1, 0, [1])

    asyncio.run(scenario())


def of_size(size):
    return lambda request: is_put(request) and request.headers["Content-Length"] == str(size)


def test_a_stalled_upload_keeps_no_stored_one_waiting_and_its_cancelling_frees_the_rest(through_relay, relay):
    reached = threading.Event()
    relay.on(of_size(200_000), stall(reached))

    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            stalled, beside, *tiny = (
                asyncio.create_task(session.upload(bytes(size), name="a"))
                for size in (200_000, 200_001, 1, 2, 3, 4)
            )
            assert await asyncio.to_thread(reached.wait, 60)
            assert [each.size for each in await asyncio.gather(*tiny)] == [1, 2, 3, 4]
            stalled.cancel()
            assert (await asyncio.wait_for(beside, 30)).size == 200_001
            await asyncio.wait([stalled])
            info = await session.info()
            assert (info.files, info.pending_uploads) == (5, 0)

    asyncio.run(scenario())


def test_a_cancelled_upload_whose_bytes_have_arrived_does_not_wait_for_its_batch(through_relay, relay):
    reached, arrived = threading.Event(), threading.Event()
    relay.on(of_size(1), stall(reached))
    relay.on(of_size(2), lambda exchange: (pass_on(exchange), arrived.set()))

    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            stalled, unwanted = (
                asyncio.create_task(session.upload(bytes(size), name="a")) for size in (1, 2)
            )
            assert await asyncio.to_thread(arrived.wait, 60)
            unwanted.cancel()
            await asyncio.wait([unwanted])
            assert [each.size for each in await session.pending_uploads()] == [1]
            stalled.cancel()
            await asyncio.wait([stalled])

    asyncio.run(scenario())


def test_an_upload_that_the_bucket_refuses_fails_alone(through_relay, relay):
    relay.on(of_size(1), reply(500), times=ALWAYS)

    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            calls = (session.upload(bytes(size), name="a") for size in (1, 2))
            failed, stored = await asyncio.gather(*calls, return_exceptions=True)
            assert (type(failed), stored.size, (await session.info()).pending_uploads) == (Unavailable, 2, 0)

    asyncio.run(scenario())


def test_a_file_that_vanishes_fails_alone_even_in_asyncios_debug_mode(through_relay):
    fill(".", dict.fromkeys("abcde", b"text"))

    async def scenario():
        async with through_relay(AsyncHoldall) as client:
            session = await client.create_session()
            calls = [asyncio.create_task(session.upload(name)) for name in "abcde"]
            for _ in range(3):
                await asyncio.sleep(0)
            Path("e").unlink()
            *stored, failed = await asyncio.gather(*calls, return_exceptions=True)
            assert ([each.name for each in stored], type(failed)) == (list("abcd"), LocalFileError)

    asyncio.run(scenario(), debug=True)
