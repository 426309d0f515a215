"""Files by path and history, over plain HTTP."""

from holdall_service.items import folds
from tests.support import backstage
from tests.support.tenants import HttpSession, ok

# Small enough that a handful of files is folded, in several segments, and edited in several commits.
SMALL = {
    "unfolded_commits": 1,
    "unfolded_entries": 4,
    "segment_rows": 2,
    "small_fold_bytes": 0,
    "edit_steps": 2,
}


def get(session, route, **params):
    given = {name: value for name, value in params.items() if value is not None}
    return session.http.get(f"{session.path}/{route}", params=given)


def post(session, route, *, key=None, **body):
    headers = {"Idempotency-Key": key} if key else {}
    return session.http.post(f"{session.path}/{route}", json=body, headers=headers)


def now(session):
    return session.info()["last_sequence"]


def entries(session, folder="", **params):
    found, page = [], None
    while True:
        answer = ok(get(session, "files", folder=folder, page=page, **params))
        found += answer["entries"]
        if not (page := answer["next_page"]):
            return found


def names(session, folder="", **params):
    return [each["path"] + "/" * (each["type"] == "folder") for each in entries(session, folder, **params)]


def stat(session, path, **params):
    return ok(get(session, "file", path=path, mode="meta", **params))


def read(session, path, **params):
    response = get(session, "file", path=path, **params)
    assert response.status_code == 200, response.text
    return response.content


def contents(session, **params):
    """Every file's bytes, by path."""
    files = [each["path"] for each in entries(session, recursive=True, **params) if each["type"] == "file"]
    return {path: read(session, path, **params) for path in files}


def fork(session, **body):
    return HttpSession(session.tenant, ok(post(session, "forks", **body), 201)["session_id"])


def folds_of(session):
    return [key for key in backstage.objects(session, "bundles") if folds.id_prefix() in key]
