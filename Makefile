# Every target sets up what it needs, in $(VENV).

VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
CRATE := node/raft/Cargo.toml

# Without this, hnswlib compiles for this CPU alone, and crashes when the environment is moved.
export HNSWLIB_NO_NATIVE := 1
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

# Tests mostly wait for the servers that they start, so more run at once than there are cores.
# A module's tests share its servers, and so stay together.
JOBS ?= 3
PYTEST := $(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile

# The stamps are named for the toolchain, so that installing Rust later builds the binding.
TOOLCHAIN := $(if $(CAIRNGRAPH_NO_RUST),python,$(if $(shell command -v cargo),rust,python))
RUNTIME := $(VENV)/.runtime-$(TOOLCHAIN)
DEV := $(VENV)/.dev-$(TOOLCHAIN)
INPUTS := pyproject.toml setup.py constraints.txt $(CRATE) $(wildcard node/raft/src/*.rs)

.PHONY: help install demo demo-cluster test test-long test-tools lint format stubs baseline check-install
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

install: $(RUNTIME) ## Install the cairngraph command and the SDK

demo: $(RUNTIME) ## Take a short tour on the embedded server
	@$(BIN)/cairngraph demo

demo-cluster: $(RUNTIME) ## Take the tour on three nodes, and kill a leader
	@$(BIN)/cairngraph demo --cluster

test: $(DEV) ## Run the tests, but for the two kinds below; ARGS goes to pytest
	$(PYTEST) -m "not long and not tools" $(ARGS)

test-long: $(DEV) ## Run the long tests: faults on clusters, simulated schedules, the openCypher TCK
	$(PYTEST) -m long $(ARGS)

test-tools: $(DEV) ## Run the tests that need outside programs, which .ci/tools installs
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(PYTEST) -m tools $(ARGS)

lint: $(DEV) ## Check style, types, imports, the Rust crate, the protos and the stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cargo fmt --manifest-path $(CRATE) --check
	PYO3_PYTHON=$(abspath $(BIN))/python cargo clippy --quiet --manifest-path $(CRATE) -- -D warnings
	$(BIN)/buf lint proto
	$(BIN)/buf breaking proto --against proto/baseline.binpb
	$(BIN)/python proto/generate.py --check

format: $(DEV) ## Format the Python and the Rust
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	cargo fmt --manifest-path $(CRATE)

stubs: $(DEV) ## Generate the Python stubs from proto/
	$(BIN)/python proto/generate.py

baseline: $(DEV) ## Record the protos as they are, for `make lint` to refuse what would break them
	$(BIN)/buf build proto --exclude-source-info --output proto/baseline.binpb

check-install: $(DEV) ## Install the last commit as users do, and run it (slow)
	$(BIN)/python tests/ops/check_install.py

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "CairnGraph needs Python 3.11 or later: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(RUNTIME): $(INPUTS) | $(BIN)/pip
	@echo "Installing into $(VENV). The first time, compiling takes a few minutes."
	$(INSTALL) -e .
	@touch $@

$(DEV): $(INPUTS) | $(BIN)/pip
	@echo "Installing into $(VENV), with the test tools. The first time, compiling takes a few minutes."
	$(INSTALL) -e '.[dev]'
	@touch $(RUNTIME) $@
