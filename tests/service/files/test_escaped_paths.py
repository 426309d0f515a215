"""API Gateway decodes a URL's path before Lambda sees it."""

from urllib.parse import quote

from tests.support.tenants import refusal, written


def test_a_path_in_a_url_is_decoded_once(session):
    names = ["a%41.txt", "aA.txt", "100%.txt", "a%2Fb", "a/b", "#1 é+.txt"]
    session.change(*(written(name, name.encode()) for name in names))
    assert [session.http.get(f"{session.path}/files/{quote(name)}").text for name in names] == names


def test_a_name_with_a_question_mark_is_reached_only_by_the_query(session):
    session.write("why?.txt", b"because")
    assert refusal(session.http.get(f"{session.path}/files/why%3F.txt")) == (404, "path_not_found")
    assert session.http.get(f"{session.path}/file", params={"path": "why?.txt"}).text == "because"
