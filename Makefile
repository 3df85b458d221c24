VENV ?= .venv
BIN := $(VENV)/bin

# The Python of .python-version if there is one, or else any newer. The search runs outside the
# checkout too, because inside it pyenv refuses to start any Python when that version is missing.
WHERE := -c 'import sys; assert sys.version_info >= (3, 14); print(sys.executable)'
PYTHON ?= $(shell (python$$(cat .python-version) $(WHERE) \
	|| (cd / && (python3.15 $(WHERE) || python3 $(WHERE) || python $(WHERE))) \
	|| PYENV_VERSION=3.15 python3.15 $(WHERE)) 2>/dev/null)

.PHONY: install demo test lint bench

install: $(VENV)/.product

demo: install
	$(BIN)/ranvier fit digits --out demo/digits.ranvier --force

test: $(VENV)/.test
	$(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get an environment of their own, as they hold some libraries back.
bench: VENV := .venv-peers
bench:
	$(MAKE) install VENV=$(VENV)
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/python benchmarks/run.py $(BENCH_ARGS)

$(VENV)/.product: pyproject.toml
	@test -n "$(PYTHON)" || { echo "Ranvier needs Python 3.14 or later; set PYTHON to one."; exit 1; }
	test -x $(BIN)/pip || "$(PYTHON)" -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.product
	$(BIN)/pip install --quiet --group $*
	touch $@
