# `make demo` and `make test` set up all that they need in .venv.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard engine/csrc/*.*)

.PHONY: demo test torch lint format bench bench-full reference clean

demo: $(VENV)/installed
	$(BIN)/hpcval batch examples/demo.toml

# The tests start real MPI ranks with the mpiexec of the MPICH wheel, and many short processes, which
# need cached bytecode. Three workers suit even two cores, because the tests of jobs and of the TUI wait a lot.
test: $(VENV)/installed-dev
	PATH="$(abspath $(BIN)):$$PATH" PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -q -n 3 --dist loadfile $(TESTS)

# Adds PyTorch, without which the tests of the cnn family are skipped.
torch: $(VENV)/installed-torch

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror engine/csrc/*.[ch]

format: $(VENV)/installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i engine/csrc/*.[ch]

bench: $(VENV)/installed-torch
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks $(ONLY)

bench-full: $(VENV)/installed-torch
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks --full $(ONLY)

reference: $(VENV)/installed
	$(BIN)/python -m hpcval.batch.config.reference > docs/reference.md

clean:
	rm -rf $(VENV) build dist *.egg-info engine/*.so engine/families/*/*.so examples/hpcval-store examples/*/hpcval-store

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/installed-dev: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev,mpich]'
	touch $@ $(VENV)/installed

$(VENV)/installed-torch: $(VENV)/installed-dev
	$(BIN)/python -m pip install -q -e '.[torch]' 'skorch>=1.4'
	touch $@
