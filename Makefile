# Needs Python 3.11 or later, git and make. Each target installs the rest.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: venv demo test lint bench faults image e2e ship

# Compiled here, since under PYTHONDONTWRITEBYTECODE every start would do it again.
venv: $(INSTALLED)
	@$(BIN)/python -m compileall -q gitsync

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("gitsync needs Python 3.11 or later. Name one: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: venv
	$(BIN)/gitsync tools install kustomize
	$(BIN)/gitsync demo $(ARGS)

# Programs are installed first, so that a slow download counts against no test's time limit.
test: venv
	$(BIN)/python -m tests.support.programs
	$(BIN)/pytest -n 2 $(ARGS)

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: venv
	$(BIN)/python -m benchmarks $(ARGS)

faults: venv
	$(BIN)/python -m pytest tests/faults/timed_run.py tests/faults/long_run.py -s
	$(BIN)/python -m pytest tests/differential/long_run.py -s

image: venv
	GITSYNC=$(BIN)/gitsync scripts/image.sh $(ARGS)

# Needs root. docs/sandbox.md describes it.
e2e: venv
	$(BIN)/python -m tests.e2e $(ARGS)

# Builds dist/, then installs the wheel and the last commit, each alone, and runs the demo outside the checkout.
ship: venv
	rm -rf dist
	$(BIN)/python -m build --quiet
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; cd "$$away"; \
	for source in "$(CURDIR)"/dist/*.whl "git+file://$(CURDIR)"; do \
		echo "Installing $$source"; \
		"$(CURDIR)/$(BIN)/python" -m venv --clear venv; \
		venv/bin/pip install --quiet --disable-pip-version-check "$$source"; \
		venv/bin/gitsync demo --once; \
	done
