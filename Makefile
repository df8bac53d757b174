PYTHON ?= python3
BIN := .venv/bin
NEWEST := .venv-newest
PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: demo docs reference flwr-run leaderboard test test-gpu test-unit test-slow test-newest lint install install-newest

demo: install
	$(BIN)/fedfair audit demo

# CONFIG is what `flwr run -c` takes. By default it audits the demo into runs/demo.
flwr-run: install
	$(BIN)/python -m fedfair.engines.flwr_run . "$$CONFIG"

# The manual as a site, in build/docs. A broken link or a page that is not in mkdocs.yml fails it.
docs: install
	$(BIN)/mkdocs build

# Rewrites the pages of docs/reference that are made from the code.
reference: install
	$(BIN)/python docs/tools/write_reference.py

leaderboard: install
	$(BIN)/python benchmarks/leaderboard.py "$$DATA"

test: install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m 'not slow and not gpu'

test-slow: install
	$(BIN)/pytest -m slow

test-gpu: install
	$(BIN)/pytest -m gpu -s

test-unit: install
	$(BIN)/pytest tests/unit

# The simulation on the newest Flower that we support, and the tests that need the vision extra.
test-newest: install-newest
	$(NEWEST)/bin/python -m pytest -m newest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python .ci/mode_lint.py

install: .venv/.installed
install-newest: $(NEWEST)/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[deploy,dev,lightgbm,onnx,xgboost]'
	touch $@

# It holds only what differs, and takes the rest from .venv.
$(NEWEST)/.installed: .venv/.installed requirements-newest.txt
	$(PYTHON) -m venv $(NEWEST)
	$(BIN)/python $(PACKAGES) > "$$($(NEWEST)/bin/python $(PACKAGES))/base.pth"
	$(NEWEST)/bin/pip install --quiet --no-compile --editable '.[vision]' -r requirements-newest.txt
	touch $@
