PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: bench demo docs test quick lint format page requirements

demo: $(READY)
	$(BIN)/asi demo

# Where Python may not write bytecode, each process would compile the source and rewrite the tests' asserts again.
test quick: export PYTHONDONTWRITEBYTECODE =

# Four processes even on two cores, as many tests wait for other processes.
test: $(READY)
	$(BIN)/pytest --numprocesses=4

# All but the tests marked `slow`.
quick: $(READY)
	$(BIN)/pytest --numprocesses=4 -m "not slow"

# DATA is one task's folder. Hours on a small machine, and it resumes.
bench: $(READY)
	$(if $(DATA),,$(error Give a task's folder: make bench DATA=path/to/banking77. See docs/benchmarks.md))
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.txt \
		--requirement benchmarks/peers/requirements.txt
	$(BIN)/python -m benchmarks.peers "$(DATA)" $(OPTIONS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .

# Checks and builds the web page, which needs Node 20.19 or later. The result is committed, so that users need none.
page: $(READY) frontend/node_modules
	cd frontend && npm run --silent types && npm run --silent check && npm run --silent build

frontend/node_modules: frontend/package-lock.json
	cd frontend && npm ci --silent
	touch $@

# Writes the generated reference pages, and builds the manual into site/. A broken link fails the build.
docs: $(READY)
	$(BIN)/python docs/generate.py
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# Pins every dependency again, after a change to pyproject.toml.
requirements: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml --output-file requirements.txt

$(READY): pyproject.toml requirements.txt
	$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info < (3, 15) else "Python 3.11 to 3.14 is needed. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --requirement requirements.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@
