PYTHON ?= python3
BIN := .venv/bin
NEWEST := .venv-newest
PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: demo test test-newest lint install install-newest

demo: install
	$(BIN)/fedfair audit demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# The simulation on the newest Flower that we support, and the tests that need the vision extra.
test-newest: install-newest
	$(NEWEST)/bin/python -m pytest -m newest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/.installed
install-newest: $(NEWEST)/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[deploy,dev]'
	touch $@

# It holds only what differs, and takes the rest from .venv.
$(NEWEST)/.installed: .venv/.installed requirements-newest.txt
	$(PYTHON) -m venv $(NEWEST)
	$(BIN)/python $(PACKAGES) > "$$($(NEWEST)/bin/python $(PACKAGES))/base.pth"
	$(NEWEST)/bin/pip install --quiet --no-compile --editable '.[vision]' -r requirements-newest.txt
	touch $@
