import random
import time

import jwt
import pytest

from tests.support import backstage
from tests.support.tenants import APP_ORIGIN, MIB, deleted, ok, refusal, written

WEEK = 7 * 86400


def try_share(session, folder="site", headers=None, **body):
    return session.http.post(f"{session.path}/shares", json={"folder": folder, **body}, headers=headers)


def share(session, folder="site", **body):
    return ok(try_share(session, folder, **body), 201)["url"]


@pytest.fixture
def visitor(tenant):
    return tenant.bare


def test_a_shared_folder_is_served_as_a_sandboxed_site(session, visitor):
    session.change(
        written("site/index.html", "<p>é</p>".encode()),
        written("site/old.html", "<meta charset=latin1>é".encode("latin-1")),
        written("site/a #1/index.html", b"inner"),
        written("site/app.js", b"'\0\0\0'"),
    )
    url = share(session)
    page = visitor.get(url + "?redirect=false&at=0", headers={"Origin": APP_ORIGIN})
    assert (page.text, page.headers["Content-Type"]) == ("<p>é</p>", "text/html; charset=utf-8")
    policy = page.headers["Content-Security-Policy"].split()
    assert (policy[0], "allow-scripts" in policy, "allow-same-origin" in policy) == ("sandbox", True, False)
    assert (page.headers["Referrer-Policy"], page.headers["Access-Control-Allow-Origin"]) == (
        "no-referrer",
        "*",
    )
    assert visitor.get(url + "old.html").headers["Content-Type"] == "text/html"
    assert visitor.get(url + "app.js").headers["Content-Type"] == "text/javascript; charset=utf-8"

    assert visitor.get(url[:-1]).next_request.url == url
    inner = visitor.get(url + "a%20%231?x=1", follow_redirects=True)
    assert (inner.text, inner.url) == ("inner", url + "a%20%231/?x=1")
    assert visitor.get(url, headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    part = visitor.get(url, headers={"Range": "bytes=0-2"})
    assert (part.status_code, part.text) == (206, "<p>")
    assert visitor.head(url).headers["Content-Length"] == "9"
    assert refusal(try_share(session, "sit")) == (404, "path_not_found")
    assert refusal(try_share(session, "site/app.js")) == (409, "path_conflict")


def test_a_link_reaches_nothing_outside_its_folder(session, visitor):
    secret = session.write("site-2/index.html", b"secret")
    session.add("a.txt", b"an upload")
    session.change(
        written("site/v2/index.html", b"page"),
        {"path": "site/latest", "link": "v2"},
        {"path": "site/out", "link": "../site-2"},
        {"path": "site/out.html", "link": "../site-2/index.html"},
    )
    url = share(session)
    assert visitor.get(url + "latest/").text == "page"
    for path in ("%2e%2e/site-2/", "..%2Fsite-2/", "%252e%252e/site-2/", "..%5Csite-2/", "out/", "out.html"):
        assert refusal(visitor.get(url + path)) == (404, "path_not_found")
    assert visitor.get(f"{share(session, 'attachments')}{secret}/v1/index.html").status_code == 404
    session.change(*map(deleted, ["site/v2/index.html", "site/latest", "site/out", "site/out.html"]))
    session.change({"path": "site", "link": "site-2"})
    assert visitor.get(url).status_code == 404


def test_a_link_follows_the_folder_or_keeps_its_point_until_a_prune_a_purge_or_deletion(session, visitor):
    page = session.write("site/index.html", b"one")
    live, pinned = share(session), share(session, at=1)
    session.write("site/index.html", b"two")
    assert (visitor.get(live).text, visitor.get(pinned).text) == ("two", "one")
    ok(session.http.post(f"{session.path}/prune", json={"keep_versions": 1}))
    assert refusal(visitor.get(pinned)) == refusal(try_share(session, at=1)) == (410, "pruned")
    pinned, cached = share(session, at=2), {"If-None-Match": visitor.get(live).headers["ETag"]}
    ok(session.purge(page), 204)
    assert {visitor.get(url, headers=cached).status_code for url in (live, pinned)} == {404}
    session.write("site/index.html", b"three")
    session.http.delete(session.path).raise_for_status()
    assert refusal(visitor.get(live)) == (404, "session_not_found")


def test_a_link_lasts_as_asked_within_the_stacks_limit_and_a_readers_token(session, tenant, visitor, adjust):
    session.write("site/index.html", b"page")

    def seconds(scope):
        response = try_share(session, headers=tenant.headers(scope, ttl=600), ttl_seconds=WEEK)
        return ok(response, 201)["expires_at"] - time.time()

    assert (seconds("admin"), seconds("read")) == pytest.approx((WEEK, 600), abs=60)
    assert refusal(try_share(session, ttl_seconds=WEEK + 1)) == (400, "limit_exceeded")
    adjust(now=backstage.ahead_by(-61))
    assert refusal(visitor.get(share(session, ttl_seconds=60))) == (403, "forbidden")


def test_a_ticket_is_good_for_its_site_alone_and_names_no_tenant(session, tenant, visitor):
    link = ok(session.get(session.write("site/index.html", b"page")))["url"]
    ticket = share(session).split("/")[-2]
    claims = jwt.decode(ticket, options={"verify_signature": False})
    assert tenant.name not in str(claims)
    assert session.id not in str(claims)
    assert visitor.get(session.path, headers={"Authorization": f"Bearer {ticket}"}).status_code == 401
    assert visitor.get(f"/api/links/{ticket}").status_code == 403
    for other in (tenant.token(), link.rpartition("/")[2], jwt.encode(claims, "another key" * 4)):
        assert visitor.get(f"/api/sites/{other}/").status_code == 403


@pytest.mark.slow
def test_a_large_page_comes_from_the_link_and_only_inert_bytes_from_the_bucket(session, visitor):
    noise = random.Random(0).randbytes(5 * MIB)
    files = {
        "app.js": b"let a = 1;\n" * MIB,
        "fits.bin": noise[:4_400_000],
        "noise.html": b"<html>" + noise.hex().encode(),
    }
    urls = {}
    for name, data in files.items():
        urls[name] = share(session, f"attachments/{session.upload(name, data)['attachment_id']}") + name
    for name in ("app.js", "fits.bin"):
        assert visitor.get(urls[name]).content == files[name]
    from_bucket = visitor.get(urls["noise.html"], follow_redirects=True)
    assert from_bucket.content == files["noise.html"]
    assert from_bucket.headers["Content-Disposition"].startswith("attachment")
    assert visitor.head(urls["noise.html"]).headers["Content-Length"] == str(len(files["noise.html"]))
    part = visitor.get(urls["app.js"], headers={"Range": "bytes=4-8"}, follow_redirects=True)
    assert (part.status_code, part.text) == (206, "a = 1")
