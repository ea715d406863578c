PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs main-job oldest colab windows

demo: $(VENV)/.installed
	$(BIN)/tautnet demo

# Many tests start a Python of their own, which is slow where bytecode is not kept.
test: $(VENV)/.installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict

# For another Python: make main-job PYTHON=python3.13 VENV=.venv-3.13
main-job: $(VENV)/.installed
	.ci/main-job $(BIN)

oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	grep -oE '[a-z0-9-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > .venv-oldest/bounds.txt
	.venv-oldest/bin/pip install --quiet --no-compile --constraint .venv-oldest/bounds.txt ".[test]"
	.venv-oldest/bin/python -m pytest tests/data tests/readers
	.ci/main-job .venv-oldest/bin

colab:
	$(PYTHON) -m venv --clear .venv-colab
	.venv-colab/bin/pip install --quiet --no-compile --requirement .ci/colab.txt
	.venv-colab/bin/pip freeze > .venv-colab/before.txt
	.venv-colab/bin/pip install --quiet --no-compile ".[all]"
	.venv-colab/bin/pip freeze > .venv-colab/after.txt
	! grep -vxFf .venv-colab/after.txt .venv-colab/before.txt

windows:
	PYTHON=$(PYTHON) .ci/windows

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@
