# Each target sets up what it needs in .venv. Python 3.11 or later and Rust are all that must be there.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: demo test test-cluster test-oldest lint docs bench

demo: .venv/built
	$(BIN)/logitfast demo

test: .venv/built .venv/group-test
	cargo test --locked -p logitfast-core
	$(BIN)/python -m pytest

# Needs Java 17 or later.
test-cluster: .venv/built .venv/group-test .venv/group-cluster
	$(BIN)/python -m pytest -m cluster

# The tests again, Dask and Spark too, with the oldest libraries that are supported and the extension that .venv has.
test-oldest: .venv/built .venv/oldest/ready
	.venv/oldest/bin/python -m pytest
	.venv/oldest/bin/python -m pytest -m cluster

lint: .venv/built .venv/group-test .venv/group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings

docs: .venv/group-docs
	$(BIN)/mkdocs build

# ONLY="tall/ or wide/" repeats some workloads and keeps the other results.
bench: .venv/built .venv/group-bench
	$(BIN)/python -m pytest benches -k "$(ONLY)" --benchmark-columns=min,median,rounds; \
	status=$$?; $(BIN)/python -m benches.page && exit $$status

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	touch $@

.venv/built: $(SOURCES) | .venv/ready
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/oldest/ready: pyproject.toml | .venv/ready
	$(PYTHON) -m venv --clear .venv/oldest
	.venv/oldest/bin/python -m pip install --quiet --upgrade "pip>=25.1"
	.venv/oldest/bin/python -m pip install --quiet --no-compile --group oldest
	echo "$(abspath python)" > "$$(.venv/oldest/bin/python -c 'import site; print(site.getsitepackages()[0])')/logitfast.pth"
	touch $@

.venv/group-%: pyproject.toml | .venv/ready
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
