PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run demo test lint reference clean

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[postgres,plot,lemmas,dev]'
	$(BIN)/python -m compileall -q spamd  # for users who cannot write here
	touch $@

run: install
	$(BIN)/spamd serve

demo: install
	$(BIN)/spamd demo

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(PYTEST_FLAGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install
	$(BIN)/python docs/reference.py

clean:
	rm -rf .venv dist .*_cache .hypothesis
