"""The guides' samples run, and their tables agree with the template."""

import re
from pathlib import Path

import pytest
import yaml

from holdall import Holdall, NotFound, Unauthorized
from holdall_infra.template import Template, declared_parameters

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def sample(language):
    return re.search(rf"```{language}\n(.*?)```", page("security"), re.DOTALL)[1]


def mint(*arguments):
    exec(sample("python"), defined := {})
    return defined["mint"](*arguments, *[None] * (3 - len(arguments)))


def test_a_minted_token_reaches_its_session_alone(stack, tenant):
    mine, other = tenant.session(), tenant.session()
    with Holdall(stack.url, mint(stack.secret, tenant.name, mine.id)) as client:
        assert client.session(mine.id).send("hello").text == "hello"
        with pytest.raises(NotFound):
            client.session(other.id).info()
    with Holdall(stack.url, mint(stack.secret, tenant.name)) as forgetful, pytest.raises(Unauthorized):
        forgetful.session(other.id).info()


def test_each_alarm_has_its_advice():
    advised = re.findall(r"^\| `(\w+Alarm)` \|", page("operating"), re.MULTILINE)
    assert sorted(advised) == sorted(Template({}, {}).resources("AWS::CloudWatch::Alarm"))


def test_each_audit_line_is_documented():
    source = "".join(each.read_text() for each in (ROOT / "functions/holdall_service").rglob("*.py"))
    section = page("operating").partition("### Audit lines")[2].partition("\n## ")[0]
    documented = set(re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE)) - {"audit"}
    assert documented == set(re.findall(r'\baudit="(\w+)"', source))


def test_each_setting_is_documented():
    text = page("deploying") + page("api")
    assert [name for name in declared_parameters() if f"`{name}`" not in text] == []


def test_each_check_that_checkov_skips_has_its_reason():
    skipped = yaml.safe_load((ROOT / ".ci/tools/checkov.yaml").read_text())["skip-check"]
    assert re.findall(r"^\| `(CKV_\w+)` \|", page("security"), re.MULTILINE) == skipped
