PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint fuzz bench matrix sizing

.venv/installed-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter-out base,$*),[$*])"
	$(BIN)/python -m compileall -q dqengine native
	touch $@

demo: .venv/installed-base
	$(BIN)/dqengine demo build/demo
	$(BIN)/dqengine check rulesets/sales.yaml --out build/demo/checked \
		$(foreach table,sales customers products,--source $(table)=build/demo/$(table).qvd)

test: lint
	$(BIN)/dqengine eval 1+1 >/dev/null  # compiles the kernels once, and not in each worker
	$(BIN)/python -m pytest -q --numprocesses auto --dist worksteal

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Mutated QVDs, CSV files and expressions, then kills.
fuzz: .venv/installed-test
	$(BIN)/python tests/fuzz.py 100000 1000 100000 200
	ARROW_SEEDS=20 $(BIN)/python -m pytest -q tests/test_arrow_types.py
	DQENGINE_HUGE=1 $(BIN)/python -m pytest -q tests/test_faults.py -k 2_gb

bench: .venv/installed-bench
	$(BIN)/python -m pytest -q benchmarks -m headline $(ARGS)

# Rewrites the figures in docs/performance.md, and the README's chart.
matrix: .venv/installed-bench
	$(BIN)/python -m pytest -q benchmarks -m "not capacity" --publish $(ARGS)

# Rewrites the figures in docs/sizing.md and docs/large.md. It needs Linux, 50 GB of disk and, once its data is made, about 15 minutes.
sizing: .venv/installed-bench
	$(BIN)/python -m pytest -q benchmarks -m capacity --publish $(ARGS)
