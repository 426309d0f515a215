import pytest
from playwright.sync_api import expect

from holdall import Holdall
from tests.client.folders import contents, fill
from tests.support.secrets import folder_with_secrets, pem_key


@pytest.mark.parametrize("how", ["dropped", "picked"])
def test_a_folder_leaves_out_what_a_push_does_and_says_so(workbench, page, session, tmp_path, how):
    harmless, named, keys = folder_with_secrets()
    environments = dict.fromkeys(["py/pyvenv.cfg", "py/lib/a.py", "conda/conda-meta/history"], b"1")
    fill(tmp_path / "project", harmless | named | keys | environments)
    workbench.open(session)
    if how == "dropped":
        workbench.drop("Files", tmp_path / "project")
    else:
        workbench.pick("Add a folder", tmp_path / "project")
    names = ", ".join(sorted({path.rpartition("/")[2] for path in named} | {"py", "conda"}))
    paths = ", ".join(sorted(f"project/{path}" for path in keys))
    expect(page.locator(".toast p").filter(has_text="Left out")).to_have_text(
        [f"Left out of the folder: {names}.", f"Left out for holding a private key: {paths}."]
    )
    expect(workbench.count).to_have_text(f"{len(harmless)} files")
    with Holdall(session.tenant.stack.url, session.tenant.token()) as client:
        client.session(session.id).workspace(tmp_path / "pulled").pull()
    assert {path: data for path, (data, _) in contents(tmp_path / "pulled/project").items()} == harmless


def test_a_secret_that_is_chosen_on_its_own_goes(workbench, session, tmp_path):
    fill(tmp_path, {"id_rsa": pem_key(), "dev.key": pem_key("p256")})
    workbench.open(session)
    workbench.pick("Add files", tmp_path / "id_rsa")
    workbench.drop("Files", tmp_path / "dev.key")
    expect(workbench.count).to_have_text("2 files")
