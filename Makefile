# Needs Python 3.11 or later, git and make. Each target installs the rest.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: venv demo test lint

venv: $(INSTALLED)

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
	$(BIN)/gitsync tools install kustomize helm sops age kubectl etcd kube-apiserver
	$(BIN)/pytest -n 2 $(ARGS)

lint: venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
