import asyncio
import threading
from contextlib import aclosing

import pytest

from holdall import AsyncHoldall
from tests.client.relay import is_put, stall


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
