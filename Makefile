# Each target sets up .venv itself. To choose the interpreter: make demo PYTHON=/path/to/python3.12
PYTHON ?= python3 python3.13 python3.12 python3.11
BIN := .venv/bin
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))

.PHONY: demo test quick lint

demo: .venv/installed
	$(BIN)/run pipeline=mytask
	@echo "To have the commands run and orchestrator in this shell: source $(BIN)/activate"

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

quick: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@for python in $(PYTHON); do \
	  if "$$python" -c '$(SUPPORTED)' 2>/dev/null; then exec "$$python" -m venv .venv; fi; \
	done; \
	echo "orchestrator needs Python 3.11, 3.12 or 3.13, and none was found (tried: $(PYTHON))." >&2; \
	echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python3.12" >&2; \
	exit 1

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing TensorFlow, MLflow and the rest into .venv: about 3 GB and a few minutes, once."
	$(BIN)/pip install --editable .
	$(BIN)/python -m compileall -q orchestrator
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q orchestrator
	@touch $@ .venv/installed
