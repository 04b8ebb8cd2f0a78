PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install -q --no-deps
# Jobs can't write bytecode, so it is made ahead, except for what they and the server never import.
UNUSED := tests|ray/(rllib|data|serve|train|tune|llm)|mypyc?|debugpy|playwright|sqlalchemy
UNUSED := $(UNUSED)|awscli|docutils|pygments/lexers|hypothesis|IPython|jedi|tornado|gevent
# Some packages ship files that aren't valid Python, so a failure is no error.
compile = find $(1)/lib -name '*.py' | grep -Ev '/site-packages/(.*/)?($(UNUSED))/' \
	| xargs -d '\n' -n 1000 -P 4 $(1)/bin/python -m compileall -qq || true
# Two for each processor, since many tests mostly wait for a job.
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(2 * os.cpu_count(), 8))")

.PHONY: demo test test-slow test-all test-ray test-gpu lint bench lock docs

demo: .venv/demo-ready
	$(BIN)/trainshed run -- $(BIN)/python examples/digits/launch.py

test: .venv/ready .venv-sdk3/ready
	@for site in .venv*/lib/*/site-packages; do cp tests/support/collect_less.pth $$site; done
	$(BIN)/pytest -q -n $(WORKERS) --dist loadgroup --no-loadscope-reorder -m "not heavy and not slow"

test-slow: .venv/ready .venv-sdk3/ready
	$(BIN)/pytest -q -n 2 --dist loadgroup -m "slow and not heavy"

# Needs about 80 GB of disk, for the runtimes that it builds under .cache/.
test-all: .venv/ready .venv-sdk3/ready
	$(BIN)/pytest -q -n 2 --dist loadgroup

test-ray: .venv/ready
	$(BIN)/pytest -q --ray -m "not heavy and not one_machine" tests/jobs tests/job_kinds tests/controllers \
		tests/supervisor tests/injected/test_launchers.py tests/injected/test_entry_points.py \
		tests/api/test_unsupported.py --ignore tests/supervisor/network

test-gpu: .venv/ready
	$(BIN)/pytest -q -m gpu tests/gpu
	$(BIN)/python -m benchmarks gpu_training

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready .venv-bench/ready
	@rm -f .venv*/lib/*/site-packages/collect_less.pth
	$(BIN)/python -m compileall -q src
	@$(call compile,.venv-bench)
	$(BIN)/python -m benchmarks $(ONLY)

docs: .venv/ready
	$(BIN)/python -m trainshed.diagnosis.generate_docs > docs/reference/causes.md
	$(BIN)/python -m trainshed.request_rules.generate_docs > docs/reference/compatibility.md

LOCK := $(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate
lock: .venv/ready
	$(LOCK) pyproject.toml --extra ray --group dev -o requirements.lock
	$(LOCK) --group sdk3 -o locks/sdk3.lock
	$(LOCK) --group bench -o locks/bench.lock

$(BIN)/uv:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'trainshed needs Python 3.11 or newer. Name one: make PYTHON=python3.12')"
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q $$(grep '^uv==' requirements.lock)

# Only what the demo needs, in the locked versions. `.venv/ready` adds the rest.
.venv/demo-ready: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install -q --python $(BIN)/python -c requirements.lock -e . sagemaker scikit-learn
	@touch $@

.venv/ready: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --python $(BIN)/python -r requirements.lock -e .
	@$(BIN)/python -m compileall -q src
	@$(call compile,.venv)
	@touch $@

# The tests import only a part of these environments, and compile that part as they go.
.venv-%/ready: locks/%.lock | .venv/ready
	$(PYTHON) -m venv .venv-$*
	$(INSTALL) --python .venv-$*/bin/python -r $<
	@touch $@
