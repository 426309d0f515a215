PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: setup dev test test-slow test-faults test-integrations lint bench pins

setup: .venv/installed

# Compiled now, or with PYTHONDONTWRITEBYTECODE set, every process that a test starts compiles the libraries again.
.venv/installed: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Holdall needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirement requirements-dev.txt --editable .
	@touch $@

dev: setup
	@$(BIN)/holdall dev

test: setup
	$(PYTEST) --dist worksteal --ignore tests/faults -m "not slow"

# A real browser, large sessions, big files and other programs.
test-slow: setup
	$(PYTEST) --dist worksteal --ignore tests/faults -m slow

# Every operation with its AWS calls failing, and crowds. HOLDALL_ALL_FAULTS=1 tries every call, not a sample.
test-faults: setup
	$(PYTEST) --dist loadfile tests/faults

# The frameworks hold back libraries that the service uses, so they get their own environment.
test-integrations: build/integrations/installed
	build/integrations/bin/mypy src/holdall/integrations/*.py
	build/integrations/bin/pytest tests/integrations

build/integrations/installed: pyproject.toml .ci/tools/integrations.txt | setup
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/integrations
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/integrations/bin/python \
		--requirement .ci/tools/integrations.txt --editable .
	@touch $@

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/cfn-lint template.yaml examples/hooks/webhook.yaml

# Needs minio, rclone, s5cmd, restic and zstd on PATH. BENCH names the benchmarks to run.
bench: setup build/ministack/installed build/lambda/installed
	$(BIN)/python -m benchmarks $(BENCH)

# It pins its own botocore, so it gets its own environment.
build/ministack/installed: benchmarks/ministack.txt | setup
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/ministack
	$(BIN)/uv pip install --quiet --python build/ministack/bin/python --requirement benchmarks/ministack.txt
	@touch $@

# Only what Lambda gets, for timing cold starts.
build/lambda/installed: functions/requirements.txt | setup
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/lambda
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/lambda/bin/python --requirement functions/requirements.txt
	@touch $@

# Pins again after a change to pyproject.toml's dependencies.
pins: setup
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 \
		pyproject.toml --extra dev --output-file requirements-dev.txt
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --python-version 3.13 --python-platform aarch64-manylinux_2_34 \
		functions/requirements.in --constraint requirements-dev.txt --output-file functions/requirements.txt
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 \
		pyproject.toml .ci/tools/integrations.in --output-file .ci/tools/integrations.txt \
		--extra local --extra adk --extra deepagents --extra fsspec --extra mcp --extra pydantic-ai
