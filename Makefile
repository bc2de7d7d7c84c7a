PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev,pymc,cluster,text
CONSTRAINTS ?= constraints.txt
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet $(addprefix --constraint ,$(CONSTRAINTS))
# The tests mostly wait for the compiler, and these flags halve that. Only the pinned JAX has the last.
QUICK_XLA := --xla_backend_optimization_level=1 --xla_cpu_parallel_codegen_split_count=1
QUICK_XLA += $(if $(CONSTRAINTS),--xla_cpu_use_fusion_emitters=false)
# Workers and the commands they start share each compiled program through JAX's cache on disk.
SHARED := JAX_COMPILATION_CACHE_DIR='$(abspath $(VENV))/compiled' JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS=0
SHARED += JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES=-1
PYTEST := XLA_FLAGS='$(QUICK_XLA)' $(SHARED) $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: demo test thorough notebooks lint reproduce

demo: $(VENV)/.base
	$(BIN)/thompsonlab demo

test: $(VENV)/.extras
	$(PYTEST)

thorough: $(VENV)/.extras
	$(PYTEST) -m 'thorough and not slow'

notebooks: $(VENV)/.extras
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 -m notebook tests/test_notebooks.py

lint: $(VENV)/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reproduce: $(VENV)/.extras
	$(BIN)/pytest -m slow

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/.extras: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(INSTALL) --editable '.[$(EXTRAS)]'
	touch $@ $(VENV)/.base
