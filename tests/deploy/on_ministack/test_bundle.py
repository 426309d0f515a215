"""What Lambda would be given: by `sam build` in a clone, and by `holdall deploy` from a wheel."""

import re
import struct
import zipfile
from pathlib import Path

import pytest

from tests.deploy.ministack import BUILD, DEPLOYED_BUNDLE

FUNCTIONS = Path(__file__).parents[3] / "functions"
ELF_ARM64 = 183
LAMBDA_UNZIPPED_BYTES = 250 * 2**20


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def deployed():
    with zipfile.ZipFile(DEPLOYED_BUNDLE) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


@pytest.fixture(scope="module", params=["sam build", "holdall deploy"])
def bundle(request, deployed):
    if request.param == "holdall deploy":
        return deployed
    return {name: path.read_bytes() for name, path in files_in(BUILD / "sam-build/ApiFunction").items()}


def test_all_native_code_is_for_arm64(bundle):
    machines = {
        name: struct.unpack_from("<H", data, 18)[0] for name, data in bundle.items() if data[:4] == b"\x7fELF"
    }
    assert set(machines.values()) == {ELF_ARM64}
    assert {name.partition("/")[0] for name in machines} >= {"pydantic_core", "PIL", "isal"}
    assert {tag for name in machines for tag in re.findall(r"cpython-\d+", name)} == {"cpython-313"}


def test_it_has_exactly_the_pinned_libraries(bundle):
    found = {name.partition(".dist-info/")[0] for name in bundle if name.endswith(".dist-info/METADATA")}
    pins = (FUNCTIONS / "requirements.txt").read_text().split()
    assert {each.lower() for each in found} == {pin.replace("-", "_").replace("==", "-") for pin in pins}


def test_it_has_all_of_the_service_and_no_client_or_local_mode(bundle):
    service = {name for name in files_in(FUNCTIONS / "holdall_service") if "__pycache__" not in name}
    assert {f"holdall_service/{name}" for name in service} <= bundle.keys()
    assert {name.partition("/")[0] for name in bundle}.isdisjoint(
        {"holdall", "holdall_infra", "moto", "httpx"}
    )
    assert sum(map(len, bundle.values())) < LAMBDA_UNZIPPED_BYTES


def test_holdall_deploy_adds_bytecode_that_needs_no_file_times(deployed):
    for folder, module in (("holdall_service/handlers", "api"), ("fastapi", "routing")):
        flags = deployed[f"{folder}/__pycache__/{module}.cpython-313.pyc"][4]
        assert flags == 0b01, "hash-based and unchecked"
