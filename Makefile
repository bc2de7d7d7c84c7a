PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev,pymc,cluster,postgres,text
CONSTRAINTS ?= constraints.txt
SAMPLE ?= 1
LOWEST := .venv-lowest
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet $(addprefix --constraint ,$(CONSTRAINTS))
# The tests mostly wait for the compiler, so it does little; tests/conftest.py makes the exceptions.
QUICK_XLA := --xla_cpu_parallel_codegen_split_count=1
# Only the pinned JAX has this flag.
QUICK_XLA += $(if $(CONSTRAINTS),--xla_cpu_use_fusion_emitters=false)
QUICK := XLA_FLAGS='$(QUICK_XLA)' JAX_DISABLE_MOST_OPTIMIZATIONS=1 JAX_TRACEBACK_IN_LOCATIONS_LIMIT=0
# JAX's own cache also holds what the tests compile for themselves, and serves every Python version.
QUICK += JAX_COMPILATION_CACHE_DIR='$(abspath .compiled_cache)' JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0
QUICK += JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES=-1
WORKERS := -q -rfEs --numprocesses auto --maxprocesses 4
PYTEST := $(QUICK) $(BIN)/pytest $(WORKERS) --dist loadfile
SUBSET := $(WORKERS) --dist loadfile -m 'not slow and not everything' @.ci/subset.txt
# Without bytecode, every process that a test starts would compile the package's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test thorough notebooks everything lowest subset lint reproduce

install: $(VENV)/.extras

demo: $(VENV)/.base
	$(BIN)/thompsonlab demo

test: $(VENV)/.extras
	$(PYTEST)

thorough: $(VENV)/.extras
	$(PYTEST) -m 'thorough and not slow' --sample $(SAMPLE)

notebooks: $(VENV)/.extras
	$(BIN)/pytest $(WORKERS) -m notebook tests/test_notebooks.py

everything: $(VENV)/.extras
	$(QUICK) $(BIN)/pytest $(WORKERS) -m everything --sample $(SAMPLE)

# The tests would skip an extra that does not import. Versions of PyTensor must not share a cache.
lowest: export PYTENSOR_FLAGS := base_compiledir=$(abspath $(LOWEST))/pytensor
lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/python -c 'import distributed, pymc, torch, transformers'
	$(QUICK) $(LOWEST)/bin/pytest $(SUBSET)

subset: $(VENV)/.extras
	$(QUICK) $(BIN)/pytest $(SUBSET) $(ALSO)

lint: $(VENV)/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reproduce: $(VENV)/.extras
	$(BIN)/pytest -m slow --resume

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.extras: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@ $(VENV)/.base

# Exact versions, as uv's --resolution lowest-direct would pass over a bound that cannot be met.
$(LOWEST)/.installed: pyproject.toml .ci/lower_bounds.py
	python3.11 -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python .ci/lower_bounds.py > $(LOWEST)/bounds.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint constraints.txt uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/bounds.txt \
		--editable '.[dev,pymc,cluster,postgres,text]'
	touch $@
