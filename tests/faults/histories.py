"""Small sessions with a past, for scenarios and races to start from."""

from contextlib import contextmanager

from tests.support.samples import noise


def edited(world):
    """Also returns the point before the edit. Going back to it creates, updates and deletes."""
    session = world.session()
    session.push({f"src/{name}.bin": noise(64, n) for n, name in enumerate("abcd")})
    start = session.now
    changed = {f"src/{name}.bin": noise(64, n) for n, name in enumerate(["a", "b", "new"], 10)}
    session.push(changed | {"src/d.bin": None})
    return session, start


def with_every_kind_of_version(world):
    """An upload, and versions that are current, cited, in a checkpoint or none of those, bundled or not.

    Also returns a point that shows versions which a prune drops.
    """
    session = world.session()
    upload = session.form("upload.bin", noise(64, 1))
    cited, *_ = session.push({"cited.bin": noise(64, 2), "named.bin": noise(64, 3), "same.bin": noise(64, 4)})
    session.message("Look at these", [upload, cited])
    session.checkpoint("named")
    second = {"cited.bin": noise(64, 5), "object.bin": noise(64, 6), "src/gone.bin": noise(64, 7)}
    session.push(second, staged=["object.bin"])
    point = session.now
    third = {"cited.bin": noise(64, 8), "named.bin": noise(64, 9), "object.bin": noise(64, 10)}
    session.push(third | {"src/gone.bin": None})
    return session, point


@contextmanager
def about_to_fold(world):
    """A session whose fold has copies of its scattered files, and whose next commit starts another fold."""
    session = world.session()
    for n in range(5):
        [file_id] = session.push({f"src/{n}.bin": noise(64, n)})
    session.message("Look at this", [file_id])
    with world.stack.adjusted(unfolded_commits=0):
        session.push({"src/4.bin": noise(64, 5), "top.bin": noise(64, 6)})
        world.stack.wait_idle()
        yield session
