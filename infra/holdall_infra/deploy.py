"""Building and deploying `template.yaml` with the SAM CLI."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import yaml

from holdall_infra.sources import copy_sources
from holdall_infra.stacks import Account, DeployError, Stack
from holdall_infra.template import declared_parameters
from holdall_service.protocol.origins import origins_in

LAMBDA_PYTHON = "python3.13"
# A function's name has 64 characters at most, and the worker's is the stack's with "-worker".
_STACK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,56}")
_REGION = re.compile(r"[a-z]+(-[a-z]+)+-[0-9]+")
_SHARED_BUNDLE = "ApiFunction"


def check_request(name: str, parameters: Mapping[str, str]) -> None:
    """Refuses now what would otherwise fail minutes later, or what SAM would ignore."""
    if not _STACK_NAME.fullmatch(name):
        raise DeployError("A stack's name is a letter, then up to 56 letters, digits or hyphens.")
    declared = declared_parameters()
    if unknown := sorted(parameters.keys() - declared):
        raise DeployError(f"There is no setting {', '.join(unknown)}. There are: {', '.join(declared)}.")
    if not shutil.which("sam"):
        raise DeployError("The AWS SAM CLI is not on PATH. Install it with `pipx install aws-sam-cli`.")
    if not _runs(LAMBDA_PYTHON, "-m", "pip", "--version"):
        raise DeployError(f"SAM needs {LAMBDA_PYTHON} with pip on PATH, to fetch the functions' libraries.")


def checked_region(region: str) -> str:
    if not _REGION.fullmatch(region):
        raise DeployError(f"{region!r} is not a region. Write it like eu-west-1.")
    return region


def checked_origins(given: str) -> str:
    try:
        return ",".join(origins_in(given))
    except ValueError as error:
        raise DeployError(str(error)) from None


def replaceable(account: Account, name: str) -> Stack | None:
    """The stack that a deployment would update. Deploying over someone else's would delete its resources."""
    stack = account.find(name)
    if stack is None or stack.status == "REVIEW_IN_PROGRESS":
        return None
    if stack.status in ("ROLLBACK_COMPLETE", "ROLLBACK_FAILED"):
        raise DeployError(
            f"The stack {name} failed to be created, and cannot be updated. Remove it first: "
            f"sam delete --stack-name {name} --region {account.region}"
        )
    if stack.status.endswith("_IN_PROGRESS"):
        raise DeployError(f"The stack {name} is {stack.status}. Wait for that to end.")
    if "MaxSessionBytes" not in stack.parameters:
        raise DeployError(f"The stack {name} exists and is not Holdall's. Choose another with --stack.")
    return stack


def build(folder: Path) -> Path:
    """Returns the built template. Its functions share one bundle, which has its bytecode."""
    copy_sources(folder)
    _run("sam build", ["sam", "build"], folder)
    built = folder / ".aws-sam/build"
    # Lambda cannot cache bytecode, so each cold start would compile it. SAM's zip does not keep file times,
    # so the bytecode must not be checked against them.
    compiling = [LAMBDA_PYTHON, "-m", "compileall", "-q", "-f", "-j0", "--invalidation-mode=unchecked-hash"]
    _run("Compiling", [*compiling, "."], built / _SHARED_BUNDLE)
    template = yaml.safe_load((built / "template.yaml").read_bytes())
    for resource in template["Resources"].values():
        if resource["Type"] == "AWS::Serverless::Function":
            resource["Properties"]["CodeUri"] = _SHARED_BUNDLE
    (built / "template.yaml").write_text(yaml.safe_dump(template, sort_keys=False), encoding="utf-8")
    return built / "template.yaml"


def deploy(account: Account, name: str, parameters: Mapping[str, str]) -> Stack:
    """Creates or updates the stack. Parameters that are not given keep their values."""
    with tempfile.TemporaryDirectory(prefix="holdall-") as temporary:
        folder = Path(temporary)
        command = ["sam", "deploy", "--template-file", str(build(folder))]
        command += ["--stack-name", name, "--region", account.region, "--capabilities", "CAPABILITY_IAM"]
        command += ["--resolve-s3", "--no-confirm-changeset", "--no-fail-on-empty-changeset"]
        if parameters:
            # SAM splits its arguments at spaces, and drops empty values. A file keeps them as they are.
            (folder / "parameters.yaml").write_text(json.dumps(dict(parameters)), encoding="utf-8")
            command += ["--parameter-overrides", "file://parameters.yaml"]
        _run("sam deploy", command, folder)
    return account.require(name)


def _run(step: str, command: list[str], folder: Path) -> None:
    # Standard output is kept for the result.
    status = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.__stderr__).returncode
    if status:
        raise DeployError(f"{step} failed with status {status}. Its own message is above.")


def _runs(*command: str) -> bool:
    """A version manager's shim can be on PATH with nothing behind it."""
    return bool(shutil.which(command[0])) and not subprocess.run(command, capture_output=True).returncode
