import os
import random
import subprocess
from pathlib import Path

import pytest

from holdall import InvalidRequest
from tests.client.folders import fill
from tests.support.secrets import folder_with_secrets, pem_key
from tests.support.standins import require_program

BY_NAME, BY_CONTENT, BY_GIT = "may hold secrets", "holds a private key", "matches .gitignore"


def push(session, folder="a", **options):
    """What was created, and the reason for each skip."""
    pushed = session.workspace(folder, **options).push()
    return set(pushed.created), {each.path: each.reason for each in pushed.skipped}


@pytest.fixture
def secrets():
    files = dict.fromkeys([".npmrc", "src/.kube/config", "src/main.tfstate"], b"token")
    files |= dict.fromkeys([".ssh/id_rsa", "certs/dev.key", "src/notes.txt", ".env.example"], pem_key())
    fill("a", files)
    return set(files)


def test_credential_files_and_private_keys_are_reported_and_their_neighbours_go(session):
    harmless, named, keys = folder_with_secrets()
    fill("a", harmless | named | keys)
    reasons = dict.fromkeys(named, BY_NAME) | dict.fromkeys(keys, BY_CONTENT)
    assert push(session) == (set(harmless), reasons)
    assert push(session) == (set(), reasons)


def test_a_file_that_gains_a_key_keeps_its_last_version(session):
    fill("a", {"settings.yaml": b"key: none"})
    push(session)
    fill("a", {"settings.yaml": pem_key()})
    assert push(session) == (set(), {"settings.yaml": BY_CONTENT})
    session.workspace("b").pull()
    assert Path("b/settings.yaml").read_bytes() == b"key: none"


def test_no_broad_pattern_lets_a_secret_through(session, secrets):
    broad = ["*", "**", ".*", "src", "src/", "src/**", "certs/*", ".ssh", ".ssh/*", "*.txt", "config"]
    fill("a", {".holdallignore": "".join(f"!{each}\n" for each in broad).encode()})
    created, skipped = push(session, include=broad)
    assert (created, set(skipped)) == ({".holdallignore"}, secrets)


@pytest.mark.parametrize(
    ("pattern", "path"),
    [
        (".npmrc", ".npmrc"),
        (".ssh/id_rsa", ".ssh/id_rsa"),
        ("**/.kube/config", "src/.kube/config"),
        ("*.tfstate", "src/main.tfstate"),
        ("certs/dev.key", "certs/dev.key"),
        ("notes.txt", "src/notes.txt"),
    ],
)
def test_a_secret_goes_when_the_option_names_it(session, secrets, pattern, path):
    assert push(session, include=[pattern, "*"])[0] == {path}


def test_a_folders_own_ignore_file_can_name_a_well_known_secret(session, secrets):
    fill("a", {".holdallignore": b"!.ssh/id_rsa\n!.npmrc\n!*.tfstate\n"})
    assert push(session, exclude="src/*.tfstate")[0] == {".holdallignore", ".ssh/id_rsa", ".npmrc"}


@pytest.mark.parametrize("line", ["!.npmrc", "!/.ssh/id_rsa  ", "!**/.kube/config", "!*.tfstate", "!.env*"])
def test_a_pull_refuses_an_ignore_file_that_names_a_secret(session, secrets, line):
    session.register(f"*.log\n{line}\n".encode("utf-16"), path=".holdallignore")
    assert [each.path for each in session.workspace("a").pull().skipped] == [".holdallignore"]
    assert push(session)[0] == set()


def test_an_ignore_file_that_a_pull_accepts_publishes_no_secret(session, secrets):
    sly = ["certs/dev.key", "notes.txt", ".env.example", "config", ".npmr[c]", r".npm\rc", "id_rs?", "*state"]
    lines = ["*.log", "!keep.log", *(f"!{each}" for each in sly)]
    session.register("\n".join(lines).encode(), path=".holdallignore")
    fill("a", {"keep.log": b"1", "other.log": b"1"})
    assert session.workspace("a").pull().written == [".holdallignore"]
    assert push(session)[0] == {"keep.log"}


@pytest.mark.parametrize("pattern", ["data[0-9", "out\\", "[[:digits:]]", "!"])
def test_a_bad_pattern_of_ones_own_stops_the_push(session, pattern):
    fill("a", {"file": b"1"})
    with pytest.raises(InvalidRequest, match="bad pattern"):
        push(session, exclude=[pattern])


def test_gitignore_files_count_only_when_asked_for(session):
    fill("a", {".gitignore": b"out/\n*.log\n", "src/.gitignore": b"!keep.log\n/local\n"})
    fill("a", dict.fromkeys(["out/plot.png", "src/keep.log", "src/a.log", "src/local", "src/b/local"], b"1"))
    assert push(session, gitignore=True) == (
        {".gitignore", "src/.gitignore", "src/keep.log", "src/b/local"},
        dict.fromkeys(["out", "src/a.log", "src/local"], BY_GIT),
    )
    assert push(session) == ({"out/plot.png", "src/a.log", "src/local"}, {})


def test_a_gitignore_lets_nothing_through(session, secrets):
    lines = [f"!{path}" for path in [*secrets, "node_modules", ".git", "x.tmp"]]
    fill(
        "a", {".gitignore": "\n".join(lines).encode(), "node_modules/x": b"1", ".git/x": b"1", "x.tmp": b"1"}
    )
    assert push(session, gitignore=True, exclude="*.tmp")[0] == {".gitignore"}


def test_include_and_holdallignore_overrule_gitignore(session):
    wanted = {"keep.log", "dist/site/index.html", "node_modules/a/dist/a.js"}
    rules = {".gitignore": b"*.log\ndist\nnode_modules\n", ".holdallignore": b"!keep.log\n"}
    fill("a", rules | dict.fromkeys([*wanted, "dist/site/app.js", "dist/cache/x", "a.log"], b"1"))
    assert push(session, gitignore=True, include=["dist/site/*.html", "node_modules"]) == (
        wanted | set(rules),
        dict.fromkeys(["dist/site/app.js", "dist/cache", "a.log"], BY_GIT),
    )


def test_a_pattern_with_many_wildcards_does_not_hang_a_push(session):
    files = {".gitignore": b"*a" * 30 + b"*b\n" + b"**/a/" * 20 + b"b\n", "a/" * 50 + "a" * 200: b"1"}
    fill("a", files)
    assert push(session, gitignore=True) == (set(files), {})


NAMES = ["a", "b", "ab", "a.c", "B", "é", "1", "a b", "a ", "#a", "!a", "[a]", "-", "*"]
GLOBS = [
    *NAMES,
    *[
        "*",
        "**",
        "***",
        "?",
        "??",
        "a*",
        "*b",
        "*.c",
        "*a*",
        "*a*b",
        "**b",
        "",
        r"a\ ",
        r"\#a",
        r"\!a",
        r"\*",
    ],
    *["[ab]", "[!a]", "[^a-b]*", "[b-a]", "[]a]", "[a-]", "[é]?", r"\[a]", r"[\-1]", "[[]*", "[a/b]"],
    *["[[:upper:][:digit:]]", "[[:punct:]]*", "[[:nope:]]", "[[:a]", "[a", "[!]", "a\\", "a\t"],
]


def random_gitignore(rng):
    lines = [
        rng.choice(["", "", "!"])
        + rng.choice(["", "", "", "/", "**/"])
        + "/".join(rng.choices(GLOBS, k=rng.choice([1, 1, 1, 2, 2, 3])))
        + rng.choice(["", "", "", "/", "/**", "  "])
        for _ in range(rng.randint(1, 8))
    ]
    text = rng.choice(["\n", "\r\n"]).join(lines)
    return text.encode(rng.choice(["utf-8"] * 6 + ["utf-8-sig", "cp1252", "utf-16"]))


def random_tree(rng, folder, depth=3):
    files = {f"{folder}/.gitignore": random_gitignore(rng)} if depth == 3 or rng.random() < 0.5 else {}
    for name in rng.sample(NAMES, 5):
        is_folder = depth and rng.random() < 0.4
        files |= random_tree(rng, f"{folder}/{name}", depth - 1) if is_folder else {f"{folder}/{name}": b""}
    return files


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_gitignore_files_mean_what_they_mean_to_git(session, seed):
    rng = random.Random(seed)
    files = {path: data for tree in range(40) for path, data in random_tree(rng, f"t{tree}").items()}
    fill("a", files)
    git = [require_program("git"), "-C", "a", "-c", f"core.excludesFile={os.devnull}"]
    subprocess.run([*git, "init", "--quiet", "--template="], check=True)
    asked = "\0".join(files).encode()
    answer = subprocess.run(
        [*git, "check-ignore", "-z", "--stdin"], input=asked, capture_output=True, check=True
    )
    assert push(session, gitignore=True)[0] == files.keys() - answer.stdout.decode().split("\0")
