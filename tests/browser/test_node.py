"""The same package in Node, as a back end uses it."""

import json
import re
import subprocess

import pytest

from tests.browser.pages import LIBRARY, ROOT, npm_package, run_program
from tests.support.samples import PNG
from tests.support.standins import require_program

_OPENING = """
import assert from "node:assert/strict";
import { Holdall } from "@holdall/browser";
import { mintToken } from "@holdall/browser/server";

const { url, secret, tenant, id, given } = JSON.parse(process.env.GIVEN);
const token = () => mintToken({ secret, tenant, allSessions: true, scope: "admin" });
const holdall = new Holdall({ url, token });
const session = holdall.session(id);
const { files } = session;
const text = async (reading) => (await reading).text();
const paths = (items) => items.map(({ path }) => path);
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    (folder / "package.json").write_text('{"type": "module"}')
    run_program("npm", "install", "--offline", "--no-audit", "--install-links", LIBRARY, cwd=folder)
    return folder


@pytest.fixture
def node(project, session, stack):
    """Runs a module, which must end by itself and warn of nothing."""

    def run(body, given=None, *, opening=_OPENING):
        facts = {"url": stack.url, "secret": stack.secret, "tenant": session.tenant.name, "id": session.id}
        environment = {
            "GIVEN": json.dumps(facts | {"given": given}),
            "HOLDALL_URL": stack.url,
            "HOLDALL_SECRET": stack.secret,
        }
        command = [require_program("node"), "--input-type=module", "--eval", opening + body]
        done = subprocess.run(
            command, cwd=project, env=environment, capture_output=True, text=True, timeout=90
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run


def test_files_by_path(node):
    node("""
        const odd = "docs/résumé ?#%20.txt";
        const options = { ifVersion: 0, metadata: { by: "me" } };
        const entry = await files.write(`./${odd}`, "naïve\\nsecond", options);
        assert.deepEqual([entry.path, entry.size, entry.version, entry.metadata], [odd, 13, 1, { by: "me" }]);
        assert.deepEqual(await files.stat(odd), entry);
        assert.equal(await text(files.read(odd, { start: -6, stop: -1 })), "secon");
        const type = "text/csv; charset=shift_jis";
        await files.write("docs/a.csv", Uint8Array.of(0x93, 0xfa, 0x96, 0x7b), { mimeType: type });
        assert.equal((await files.read("docs/a.csv")).type, type);
        await files.write("empty", new Uint8Array());
        assert.equal(await text(files.read("empty")), "");
        await assert.rejects(files.write("a", { not: "bytes" }), TypeError);
        await assert.rejects(files.read("docs"), { code: "path_conflict" });

        assert.equal((await files.mkdir("logs/")).type, "folder");
        assert.equal((await files.mkdir("logs")).type, "folder");
        await assert.rejects(files.mkdir("empty"), { code: "path_conflict" });
        await files.copy("docs", "copy");
        await files.move("empty", "logs/empty");
        await files.delete("docs");
        assert.deepEqual(paths(await files.list()), ["copy", "logs"]);
        const [match] = await files.search("SECOND", { ignoreCase: true, limit: 1 });
        assert.deepEqual([match.path, match.line_number], [odd.replace("docs", "copy"), 2]);""")


def test_a_write_goes_through_links(node, session):
    session.change({"path": "link", "link": "real"}, {"path": "real", "folder": True})
    node("""
        assert.equal((await files.write("link/a", "a")).path, "real/a");
        assert.equal((await files.mkdir("link/b")).path, "real/b");
        assert.equal((await files.mkdir("link")).path, "real");""")


def test_a_large_file_is_written_and_read_in_part(node):
    node("""
        const bytes = Buffer.alloc(9_000_000, "0123456789");
        assert.equal((await files.write("big.txt", bytes, { ifVersion: 0 })).size, bytes.length);
        assert.equal(await text(files.read("big.txt", { start: 8_000_003, stop: 8_000_006 })), "345");
        assert.ok(bytes.equals(Buffer.from(await (await files.read("big.txt")).arrayBuffer())));
        const late = files.write("big.txt", bytes.subarray(1), { ifVersion: 0 });
        await assert.rejects(late, { code: "version_conflict" });
        assert.equal((await session.info()).pending_bytes, 0);""")


def test_writes_that_share_a_request_do_not_share_a_conflict(node):
    node("""
        const names = ["a", "same", "b", "same", "a/inside", "c"];
        const writes = names.map((name, n) => files.write(name, `${n}`, { ifVersion: 0 }));
        const tried = await Promise.allSettled(writes);
        assert.deepEqual(
          tried.map(({ value, reason }) => value?.path ?? reason.code),
          ["a", "same", "b", "version_conflict", "path_conflict", "c"],
        );
        assert.equal(await text(files.read("same")), "1");""")


def test_a_write_with_bad_options_fails_alone(node):
    node("""
        const [before, bigint, after] = [{}, { metadata: { id: 1n } }, {}].map((options, n) =>
          files.write(`${n}`, "kept", options));
        await assert.rejects(bigint, TypeError);
        await Promise.all([before, after]);
        // JSON has null for NaN, which would mean any version.
        await assert.rejects(files.write("0", "lost", { ifVersion: NaN }), TypeError);
        await assert.rejects(async () => files.delete("0", { ifVersion: NaN }), TypeError);
        assert.equal(await text(files.read("0")), "kept");""")


@pytest.mark.parametrize("before", ["", "await patient.write('a', 'a');"], ids=["first", "later"])
def test_a_write_that_is_aborted_in_an_outage_is_not_tried_again(node, before):
    node(f"""
        const stop = new AbortController(), realFetch = fetch;
        let onCalm;
        const calm = new Promise((resolve) => (onCalm = resolve));
        const onWaiting = (error) => (error ? stop.abort() : onCalm());
        const retries = {{ attempts: Infinity }};
        const patient = new Holdall({{ url, token, retries, onWaiting }}).session(id).files;
        {before}
        let tries = 0;
        globalThis.fetch = (...given) => (tries++ ? realFetch(...given) : Promise.reject(new Error("down")));
        const failure = await patient.write("late", "a", {{ signal: stop.signal }}).catch((error) => error);
        await calm;
        assert.deepEqual([tries, failure], [1, stop.signal.reason]);""")


def test_a_limit_that_was_raised_is_noticed(node):
    node("""
        const other = await holdall.createSession({ limits: { file_bytes: 2 } });
        await assert.rejects(other.files.write("a", "long"), { limit: "file_bytes" });
        await new Holdall({ url, token }).session(other.id).update({ limits: { file_bytes: 4 } });
        await other.files.write("a", "long");""")


def test_a_download_says_that_it_needs_a_page(node, session):
    node("await assert.rejects(session.download(given), /needs a page/);", session.add("a.txt", b"a"))


def test_history(node):
    node("""
        await files.write("a.txt", "one");
        const first = await session.checkpoint("first");
        const asked = await session.send("Change it");
        await files.write("a.txt", "two", { nodeId: "agent" });
        const items = session.history();
        const [step, message] = [(await items.next()).value, (await items.next()).value];
        assert.deepEqual([step.type, message.message_id], ["step", asked.message_id]);
        assert.deepEqual(paths(await session.diff(first, { until: step })), ["a.txt"]);
        assert.equal(await text(files.read("a.txt", { at: asked })), "one");

        const branch = await session.fork({ at: asked, sessionId: "branch" });
        assert.equal(branch, holdall.session("branch"));
        assert.equal(await text(branch.files.read("a.txt")), "one");
        assert.deepEqual((await session.forks()).map((each) => each.session_id), ["branch"]);

        const undone = await session.restore(step.previous, { paths: "a.txt" });
        assert.equal(await text(files.read("a.txt")), "one");
        await session.restore(undone.previous);
        assert.equal(await (await fetch(`${(await session.share("")).url}a.txt`)).text(), "two");
        await session.deleteCheckpoint(first);
        assert.deepEqual(await session.checkpoints(), []);
        assert.equal((await session.prune({ keepVersions: 1 })).versions, 3);
        await assert.rejects(files.read("a.txt", { at: asked }), { code: "pruned" });""")


def test_a_user_cites_present_versions_and_an_assistant_those_given(node):
    node("""
        const entry = await files.write("a.txt", "one");
        const earlier = await session.send("Look", { attachments: [entry] });
        await files.write("a.txt", "two");
        const attachments = [entry, earlier.attachments[0], entry.attachment_id];
        const cited = (options) => Promise.all(attachments.map(async (each) =>
          (await session.send("Again", { attachments: [each], ...options })).attachments[0].version));
        assert.deepEqual(await cited({}), [2, 2, 2]);
        assert.deepEqual(await cited({ role: "assistant" }), [1, 1, 2]);
        assert.deepEqual(await cited({ pinVersions: true }), [1, 1, 2]);""")


def test_work_that_outlasts_a_request_is_waited_for_with_no_failure(node, app, session, adjust):
    session.write("a.txt", b"a")
    adjust(longest_wait_seconds=0)
    script = """
        const failures = [];
        const onWaiting = (error) => error && error.code !== "busy" && failures.push(error.code);
        const patient = new Holdall({ url, token, onWaiting });
        const branch = await patient.session(id).fork();
        const found = [await (await branch.files.read("a.txt")).text(), failures];"""
    node(f'{script} assert.deepEqual(found, ["a", []]);')
    given = {"url": session.tenant.stack.url, "token": session.tenant.token(), "id": session.id}
    in_a_page = f"const {{ url, token, id }} = given, {{ Holdall }} = lib; {script} return found;"
    assert app.run(in_a_page, given) == ["a", []]


def test_prompt_gives_what_http_does_and_bytes_for_bedrock(node, session):
    image = session.add("a.png", PNG)
    session.send("Look", [image])
    body = {"format": "anthropic", "vision": True}
    expected = session.http.post(f"{session.path}/projection", json=body).json()["messages"]
    node(
        """
        assert.deepEqual(await session.prompt({ format: "anthropic", vision: true }), given);
        const [{ content }] = await session.prompt({ format: "bedrock-converse", vision: true });
        const encoded = Buffer.from(content[1].image.source.bytes).toString("base64");
        assert.equal(encoded, given[0].content[1].source.data);""",
        expected,
    )


def test_a_subscription_follows_and_lets_the_process_end(node):
    node("""
        const heard = [];
        let enough;
        const live = session.subscribe({ onEvent: ({ type }) => heard.push(type) === 3 && enough() });
        const done = new Promise((resolve) => (enough = resolve));
        await live.ready;
        const asked = await session.send("Hello");
        const made = await files.write("attachments/notes.txt", "mine");
        await session.send("Done", { role: "assistant", replyTo: asked, attachments: [made] });
        await done;
        live.close();
        assert.deepEqual(heard, ["message", "artifact", "reply"]);
        assert.equal(live.files.get(made.attachment_id).source, "workspace");""")


def test_a_token_is_never_wider_than_was_meant(node):
    node("""
        const other = await holdall.createSession();
        const asked = (await holdall.createToken({ session: id })).token;
        for (const narrow of [mintToken({ secret, tenant, session: id }), asked]) {
          const stranger = new Holdall({ url, token: narrow });
          await stranger.session(id).info();
          await assert.rejects(stranger.session(id).send("Hi"), { code: "forbidden" });
          await assert.rejects(stranger.session(other.id).info(), { code: "session_not_found" });
        }
        for (const slip of [{}, { session: null }, { session: "" }, { session: id, allSessions: true },
            { session: id, scope: "write" }, { session: id, ttlSeconds: Date.now() },
            { session: id, secret: undefined }])
          assert.throws(() => mintToken({ secret, tenant, ...slip }), TypeError);
        assert.throws(() => holdall.createToken({ scope: "read" }), TypeError);""")


def test_a_page_cannot_bundle_or_fetch_what_takes_the_secret(project, tenant):
    (project / "page.js").write_text('import { mintToken } from "@holdall/browser/server"; mintToken();')
    built = subprocess.run(
        [npm_package(".bin/esbuild"), "page.js", "--bundle"], cwd=project, capture_output=True
    )
    assert (built.returncode, b"Could not resolve" in built.stderr) == (1, True)
    assert tenant.bare.get("/web/any/server/index.js").status_code == 404


def test_the_secret_is_never_sent_as_a_token(node):
    node("""
        globalThis.fetch = assert.fail;
        await assert.rejects(new Holdall({ url, token: secret }).config(), /signing secret/);""")


def test_the_guides_samples_run_and_pass_a_strict_type_check(node, project):
    samples = "\n".join(re.findall(r"```ts\n(.*?)```", (ROOT / "docs/node.md").read_text(), re.DOTALL))
    as_node_types_it = "declare const process: { env: Record<string, string | undefined> };\n"
    (project / "guide.ts").write_text(as_node_types_it + samples)
    options = ["--strict", "--target", "es2022", "--module", "nodenext"]
    run_program(npm_package("typescript-7/bin/tsc"), *options, "guide.ts", cwd=project)
    assert node('await import("./guide.js");', opening="") == "a\nb\n\n"


def test_an_id_cannot_turn_a_removal_into_that_of_the_session(node):
    node("""
        const asked = [];
        globalThis.fetch = async (to) => (asked.push(to), new Response(null, { status: 204 }));
        for (const method of ["purge", "eraseMessage", "cancelUpload"])
          for (const odd of ["..", ".", ""])
            await assert.rejects(session[method](odd), { code: "not_found" });
        assert.deepEqual(asked, []);""")
