import json
from contextlib import closing
from itertools import islice

import pytest

from holdall import Conflict, ErasureEvent, InvalidRequest, MessageEvent, ReplyEvent
from holdall.cli import main


@pytest.mark.parametrize(("role", "texts"), [("user", "ac"), ("assistant", "bd"), ("all", "abcd")])
def test_following_gives_the_chosen_role_from_history_and_live(session, role, texts):
    session.send("a")
    session.send("b", role="assistant")
    with closing(session.messages(follow=True, **{} if role == "user" else {"role": role})) as followed:
        heard = list(islice(followed, len(texts) // 2))
        for text in ("c", "d") if role != "user" else ("d", "c"):
            session.send(text, role="user" if text == "c" else "assistant")
        heard += islice(followed, len(texts) // 2)
    assert "".join(each.text for each in heard) == texts


def test_a_reply_cites_entries_at_their_versions_and_is_no_message_event(session):
    asked = session.send("Write it")
    made = session.files.write("out/a.txt", b"mine")
    session.files.write("out/a.txt", b"theirs")
    reply = session.send("Done", role="assistant", reply_to=asked, attachments=made)
    assert reply.attachments[0].version == 1
    assert session.send("And this?", attachments=[made]).attachments[0].version == 2
    assert session.send("And that?", attachments=[made], pin_versions=True).attachments[0].version == 1
    with pytest.raises(Conflict, match="has its answer"):
        session.send("Again", role="assistant", reply_to=asked.message_id)
    with pytest.raises(InvalidRequest, match="cites stored files"):
        session.send("A folder", role="assistant", attachments=session.files.list())
    session.erase_message(reply)
    assert session.message(reply).erased
    kinds = [type(each) for each in session.log() if each.type != "artifact"]
    assert kinds == [MessageEvent, ReplyEvent, MessageEvent, MessageEvent, ErasureEvent]


def test_a_pull_removes_the_copy_that_only_an_erased_message_cited(session, here, tmp_path):
    sent = session.send("See", attachments=session.files.write("a.txt", b"a"))
    [copy] = set(here.pull().written) - {"a.txt"}
    session.erase_message(sent)
    assert here.pull().removed == [copy]


def test_the_commands_reply_list_and_erase(session, environment, capsys):
    asked = session.send("hunter2").message_id
    assert main(["send", session.id, "Done", "--role", "assistant", "--reply-to", asked]) == 0
    assert main(["erase-message", session.id, asked, "--yes"]) == 0
    capsys.readouterr()
    assert main(["messages", session.id, "--role", "all"]) == 0
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()] == [
        *("user", "(erased)"),
        *("assistant", "Done"),
    ]
    assert main(["messages", session.id, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["answered_by"]
    assert main(["events", session.id, "--all"]) == 0
    assert f"erasure {asked}" in capsys.readouterr().out
