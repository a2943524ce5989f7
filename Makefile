PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INTEROP := build/interop

# Without cached bytecode, every test process would compile the project and its tests anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run helpdesk test test-slow test-all interop lint bench soak

run: $(VENV)/has-base $(VENV)/demo-token
	@WEB_TOKEN=$$(cat $(VENV)/demo-token) exec $(BIN)/gateway serve -c examples/demo.yaml

helpdesk: $(VENV)/has-mcp $(VENV)/demo-token
	@WEB_TOKEN=$$(cat $(VENV)/demo-token) exec $(BIN)/python examples/helpdesk/demo.py

# Most tests wait on other processes, so there are more workers than cores. Each takes one test at a time.
test: $(VENV)/has-test
	$(BIN)/pytest -n 6 --maxschedchunk 1 -q -rs $(ARGS)

test-slow:
	$(MAKE) test ARGS="--slow $(ARGS)"

test-all:
	$(MAKE) test ARGS="--all $(ARGS)"

interop: $(VENV)/has-test $(INTEROP)/has-python $(INTEROP)/has-node
	$(BIN)/pytest -q tests/interop $(ARGS)

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: $(VENV)/has-bench
	$(BIN)/python -m tests.bench $(ARGS)

soak: $(VENV)/has-bench
	$(BIN)/python -m tests.bench.soak $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[$*]"
	@touch $@

# Other people's programs get an environment of their own, so that their dependencies do not change ours.
$(INTEROP)/has-python: tests/interop/requirements.txt
	$(PYTHON) -m venv $(INTEROP)/python
	$(INTEROP)/python/bin/pip install -q -r $<
	$(INTEROP)/python/bin/python -P tests/interop/whisper.py --fetch
	@touch $@

$(INTEROP)/has-node: tests/interop/package.json
	@mkdir -p $(INTEROP)
	cp $< $(INTEROP)
	cd $(INTEROP) && npm install --ignore-scripts --no-audit --no-fund
	@touch $@

# Kept between runs, since it signs the chat page's cookies.
$(VENV)/demo-token: | $(BIN)/pip
	@umask 077; $(BIN)/python -c "import secrets; print(secrets.token_urlsafe())" > $@
