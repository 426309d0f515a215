"""The workbench's drafts and queued messages, through outages, reloads and other people's changes."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.pages import block, soon
from tests.support.tenants import MIB, Tenant, ok

BUCKET = "*X-Amz*"
MESSAGES = re.compile(r"/messages\?redirect")


def text_file(name):
    return {"name": name, "mimeType": "text/plain", "buffer": name.encode()}


def names_in(session):
    return sorted(each["ref"]["name"] for each in session.listing()["attachments"].values())


def sent(session):
    messages = ok(session.http.get(f"{session.path}/messages"))["messages"]
    return [(each["text"], [file["name"] for file in each["attachments"]]) for each in messages]


def attach(workbench, *names):
    workbench.pick("Attach files", [text_file(name) for name in names])
    for name in names:
        expect(workbench.draft.filter(has_text=name)).to_have_attribute("data-state", "done")


def enter(workbench, text):
    workbench.message.fill(text)
    workbench.message.press("Enter")


def paste_token(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator(".composer .hint")).not_to_be_empty()


def let_pass(page, seconds):
    """In steps, so that each retry can fail and set its next timer."""
    for _ in range(seconds // 15):
        page.clock.fast_forward(15_000)
        page.wait_for_timeout(100)


def lose_answers(page):
    """Messages arrive, and their answers do not."""
    page.route(MESSAGES, lambda route: (route.fetch(), route.abort()))


@pytest.fixture
def outbox(page):
    return page.get_by_role("list", name="Messages not yet sent")


@pytest.fixture
def queued(workbench, page, session):
    """Queues a message behind its upload. Calling it lets the upload through."""
    workbench.open(session)
    unblock = block(page, BUCKET)
    workbench.pick("Attach files", text_file("slow.txt"))
    expect(workbench.draft).to_contain_text("Waiting for the connection. Could not reach the file store")
    enter(workbench, "As it was at Enter")
    return unblock


def test_all_goes_on_after_minutes_of_outage_with_the_link_up(workbench, page, session, outbox):
    page.clock.install()
    workbench.open(session)
    attach(workbench, "removed.txt")
    unblock = block(page, "*/api/*", BUCKET)
    workbench.button("Remove removed.txt").click()
    enter(workbench, "First")
    workbench.pick("Attach files", text_file("attached.txt"))
    enter(workbench, "Second")
    workbench.pick("Add files", text_file("added.txt"))
    let_pass(page, 240)
    assert page.evaluate("navigator.onLine")
    expect(page.get_by_text("will go on when it answers")).to_be_visible()
    expect(outbox).to_contain_text(re.compile("First.*Waiting for the service.*Second.*Queued"))
    assert workbench.accessibility_faults() == []
    unblock()
    let_pass(page, 15)
    soon(page, lambda: sent(session) == [("First", []), ("Second", ["attached.txt"])])
    soon(page, lambda: names_in(session) == ["added.txt", "attached.txt"])
    expect(page.get_by_text("will go on when it answers")).to_have_count(0)


def test_a_send_whose_answer_is_lost_clears_by_itself_even_over_a_reload(workbench, page, session, outbox):
    workbench.open(session)
    attach(workbench, "a.txt")
    lose_answers(page)
    enter(workbench, "Once")
    soon(page, lambda: sent(session))
    expect(workbench.button("Remove a.txt")).to_have_count(0)
    page.reload()
    expect(outbox).to_contain_text("Once")
    page.unroute_all(behavior="wait")
    expect(outbox).to_be_hidden()
    assert sent(session) == [("Once", ["a.txt"])]


def test_editing_a_message_that_had_arrived_erases_and_repeats_nothing(workbench, page, session, outbox):
    workbench.open(session)
    attach(workbench, "a.txt")
    lose_answers(page)
    enter(workbench, "Once")
    soon(page, lambda: sent(session))
    outbox.get_by_role("button", name="Edit").click()
    page.unroute_all(behavior="wait")
    workbench.button("Remove a.txt").click()
    page.keyboard.press("Enter")
    expect(outbox).to_contain_text("had already arrived")
    workbench.button("Discard").click()
    soon(page, lambda: "a.txt" not in page.evaluate("JSON.stringify(sessionStorage)"))
    assert sent(session) == [("Once", ["a.txt"])]


def test_enter_during_an_upload_sends_the_text_as_it_was(workbench, page, session, queued, outbox):
    page.keyboard.type("and the next")
    expect(outbox).to_contain_text("Queued")
    queued()
    soon(page, lambda: sent(session) == [("As it was at Enter", ["slow.txt"])])
    expect(workbench.message).to_have_value("and the next")


def test_signing_out_warns_and_leaves_nothing(workbench, page, session, tenant, queued):
    workbench.pick("Add files", text_file("added.txt"))
    soon(page, lambda: session.info()["pending_uploads"] == 2)
    workbench.button("Sign out").click()
    expect(workbench.dialog).to_contain_text(re.compile("not sent.*1 upload will be cancelled"))
    workbench.button("Discard and sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    queued()
    soon(page, lambda: session.info()["pending_uploads"] == 0)
    assert page.evaluate("sessionStorage.length") == 0
    paste_token(page, tenant.token())
    expect(page.get_by_text("As it was at Enter")).to_have_count(0)
    assert (sent(session), names_in(session)) == ([], [])


@pytest.mark.parametrize("where", ["here", "elsewhere"])
def test_closing_keeps_a_queued_message_in_view(workbench, page, session, queued, outbox, where):
    workbench.message.fill("Half a thought")
    if where == "here":
        workbench.button("Close session").click()
        expect(workbench.dialog).to_contain_text("has not been sent")
        workbench.button("Close").click()
    else:
        ok(session.http.post(f"{session.path}/close"))
    expect(outbox).to_contain_text(re.compile("As it was at Enter.*session is closed.*Half a thought"))
    assert sent(session) == []


def test_a_draft_comes_back_after_a_reload_and_leaves_no_file_behind(workbench, page, session):
    workbench.open(session)
    attach(workbench, "kept.txt", "removed.txt")
    unblock = block(page, BUCKET)
    workbench.pick("Attach files", [text_file("again.txt"), text_file("dropped.txt")])
    expect(workbench.draft.filter(has_text="Waiting for the connection")).to_have_count(2)
    workbench.message.fill("Still here")
    page.reload()
    unblock()
    expect(workbench.message).to_have_value("Still here")
    expect(workbench.draft.filter(has_text="interrupted")).to_have_count(2)
    attach(workbench, "again.txt")
    for name in ("removed.txt", "dropped.txt"):
        workbench.button(f"Remove {name}").click()
    page.keyboard.press("Enter")
    soon(page, lambda: sent(session) == [("Still here", ["kept.txt", "again.txt"])])
    soon(
        page, lambda: (names_in(session), session.info()["pending_uploads"]) == (["again.txt", "kept.txt"], 0)
    )


@pytest.mark.parametrize("unfinished", ["text", "attachment", "upload"])
def test_closing_the_tab_asks_first_only_while_work_is_unfinished(workbench, page, session, unfinished):
    workbench.open(session)
    unblock = block(page, BUCKET)
    if unfinished == "text":
        workbench.message.press_sequentially("Half a thought")
    else:
        workbench.pick("Attach files" if unfinished == "attachment" else "Add files", text_file("a.txt"))
        soon(page, lambda: session.info()["pending_uploads"] == 1)
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()

    unblock()
    if unfinished == "upload":
        expect(page.locator("#announcer")).to_contain_text("Uploaded 1 file")
    else:
        workbench.message.press("Enter")
        soon(page, lambda: sent(session) and "draft" not in page.evaluate("JSON.stringify(sessionStorage)"))
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.type), dialog.accept()))
    with page.expect_event("close"):
        page.close(run_before_unload=True)
    assert questions == []


def test_a_message_with_a_large_file_is_sent_where_storage_is_blocked(workbench, page, session):
    page.add_init_script("""for (const name of ["localStorage", "sessionStorage"])
        Object.defineProperty(window, name, { get() { throw new DOMException("", "SecurityError"); } });""")
    workbench.open(session)
    workbench.pick("Attach files", {"name": "a.bin", "mimeType": "x/y", "buffer": bytes(9 * MIB)})
    enter(workbench, "Nothing is kept")
    soon(page, lambda: sent(session) == [("Nothing is kept", ["a.bin"])])
    expect(workbench.history).to_contain_text("Nothing is kept")


def test_a_draft_outlasts_its_token_and_is_only_its_tenants(workbench, page, session, tenant, stack):
    def expire():
        page.goto(f"{stack.url}/#token={tenant.token(ttl=-1)}&session={session.id}")

    workbench.open(session)
    attach(workbench, "a.txt")
    expired = {"code": "token_expired", "detail": "The token has expired."}
    page.route(MESSAGES, lambda route: route.fulfill(status=401, json=expired), times=1)
    with page.expect_response(MESSAGES):
        enter(workbench, "Sent late")
    workbench.message.fill("Mine")
    expire()
    with Tenant(stack) as other:
        namesake = other.session(session_id=session.id)
        paste_token(page, other.token())
        expect(workbench.message).to_have_value("")
        expire()
        paste_token(page, tenant.token())
        expect(workbench.message).to_have_value("Mine")
        soon(page, lambda: sent(session) == [("Sent late", ["a.txt"])])
        assert sent(namesake) == []


def test_a_draft_says_that_someone_erased_its_file(workbench, page, session):
    workbench.open(session)
    attach(workbench, "erased.txt", "kept.txt")
    ids = {each["ref"]["name"]: key for key, each in session.listing()["attachments"].items()}
    session.purge(ids["erased.txt"])
    for _ in range(2):
        expect(workbench.draft).to_contain_text(["It was erased", "kept.txt8 B"])
        page.reload()
    enter(workbench, "Look")
    expect(page.get_by_role("alert")).to_contain_text("erased.txt cannot be sent")


def test_the_box_names_what_it_refuses_counts_and_takes_a_paste_from_anywhere(workbench, page, tenant):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    workbench.open(tenant.session(limits={"message_attachments": 3, "message_images": 2}))
    expect(page.locator(".hint")).to_contain_text("at most 2 images")
    workbench.pick("Attach files", [text_file(f"{n}.txt") for n in range(5)])
    expect(page.get_by_role("alert")).to_contain_text("Not attached: 3.txt, 4.txt.")
    page.evaluate("navigator.clipboard.writeText('é'.repeat(1200))")
    workbench.history.click()
    page.keyboard.press("Control+V")
    expect(workbench.message).to_have_value("é" * 1200)
    expect(page.get_by_text("1,200 characters · 2.3 KiB of")).to_be_visible()
