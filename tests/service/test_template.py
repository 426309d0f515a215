"""What cfn-lint does not check: that SAM can translate the template, and that each role is narrow."""

import importlib
from pathlib import Path

import pytest
from samtranslator.parser.parser import Parser
from samtranslator.translator.translator import Translator
from samtranslator.yaml_helper import yaml_parse


@pytest.fixture(scope="module")
def resources():
    template = yaml_parse((Path(__file__).parents[2] / "template.yaml").read_text())
    template["Globals"]["Function"]["CodeUri"] = "s3://bucket/code.zip"
    return Translator({}, Parser()).translate(template, {"AllowedOrigins": "https://app.example.com"})[
        "Resources"
    ]


def of_type(resources, kind):
    return [each["Properties"] for each in resources.values() if each["Type"] == kind]


def test_each_function_has_a_handler_and_a_role_of_its_own(resources):
    functions = of_type(resources, "AWS::Lambda::Function")
    assert len({str(each["Role"]) for each in functions}) == len(functions) > 0
    for each in functions:
        module, _, name = each["Handler"].rpartition(".")
        assert callable(getattr(importlib.import_module(module), name))


def test_no_role_has_a_wildcard_action_or_resource(resources):
    for role in of_type(resources, "AWS::IAM::Role"):
        assert "ManagedPolicyArns" not in role
        for statement in role["Policies"][0]["PolicyDocument"]["Statement"]:
            assert "*" not in str(statement["Action"])
            assert statement["Resource"] != "*"
