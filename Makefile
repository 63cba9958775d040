BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-slow test-cluster compiled setup lint site benchmarks docs schema constraints

demo: setup
	@$(BIN)/causal-sweeps run demo
	@$(BIN)/causal-sweeps report demo

test: lint site compiled
	$(PYTEST) -m "not slow"

test-slow: compiled
	$(PYTEST) -m slow

# Tests start hundreds of processes, and where Python may not write bytecode each would compile the source again.
compiled: setup
	@$(BIN)/python -m compileall -q sweeps cluster dashboards causal_tasks

# In namespaces of its own, with no route out. Needs Linux, iproute2, util-linux and PostgreSQL's server programs.
test-cluster: compiled
	unshare --user --map-root-user --net --mount $(BIN)/pytest tests/real_cluster

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link or anchor is an error, and so is a page that is missing from the navigation.
site: setup
	$(BIN)/mkdocs build --strict

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@PYTHON="$(PYTHON)" $(SHELL) scripts/setup.sh
	@echo "Compiling the searches"
	@$(BIN)/python -c "from causal_tasks.methods.registry import load_methods; load_methods(['calibrated'], '')"
	@touch $@

benchmarks: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt tigramite dowhy dagma causalflows
	$(BIN)/python -m benchmarks all

docs schema: setup
	$(BIN)/causal-sweeps schema > docs/spec.schema.json
	$(BIN)/python -m scripts.api_page > docs/api.md

# Keeps the present pins where they still fit. Delete constraints.txt first to move them all.
constraints:
	$(BIN)/uv pip compile pyproject.toml --extra dev --extra peers --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt
