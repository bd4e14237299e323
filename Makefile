# Needs only Python 3.11 or later and make. Another interpreter: make demo PYTHON=/path/to/python
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: bench demo docs test lint setup

demo: setup
	$(BIN)/adatap fit --example breast-cancer

test: setup
	$(BIN)/python -m pytest

docs: setup
	$(UV) run --quiet --locked --group docs mkdocs build --strict

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

# The peers get an environment of their own. Some rows only: make bench ROWS="probit ising"
bench: $(UV)
	$(UV) venv --quiet --allow-existing --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')" .bench
	$(UV) pip install --quiet --compile-bytecode --python .bench \
	  --requirement benchmarks/race/peers.txt --editable .
	@.bench/bin/python benchmarks/race $(ROWS)

# --inexact keeps packages that were installed beside the locked ones.
setup: $(UV)
	$(UV) sync --quiet --locked --inexact --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')"

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "adatap needs Python 3.11 or later. Name one with: make PYTHON=/path/to/python" >&2; exit 1; }
	@$(PYTHON) -m venv .tools || { \
	  echo "$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu, install python3-venv." >&2; exit 1; }
	.tools/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.13,<0.14'
