PYTHON ?= python3
BIN := .venv/bin

PIP := $(BIN)/pip install --quiet --constraint constraints.txt
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: install demo test lint

install: .venv/developing

# On Linux, the usual index has only torch's CUDA build, which is gigabytes. So it comes last: after
# a wheel that pip is set up to find on disk, and after the CPU build from torch's own index.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --no-deps --no-index torch 2>/dev/null \
	  || $(PIP) --no-deps --index-url $(TORCH_INDEX) --retries 0 --timeout 10 torch 2>/dev/null \
	  || echo "torch's CPU build is out of reach, so torch comes from the usual index."
	$(PIP) --editable .
	touch $@

.venv/developing: .venv/installed
	$(PIP) --editable '.[test,lint]'
	touch $@

demo: .venv/installed
	$(BIN)/dcsim demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
