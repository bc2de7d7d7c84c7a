# The jobs of .ci/run, in the order that they start: lint to fail early, then the long ones.
include Makefile

.PHONY: all packaging newer

all: lint packaging everything test thorough notebooks lowest newer

packaging:
	.ci/install

# ArviZ and PyMC have other major versions from Python 3.12 on. Tests that need torch skip there.
newer:
ifdef NEWER_PYTHON
	$(MAKE) subset PYTHON='$(NEWER_PYTHON)' VENV=.venv-newer EXTRAS=dev,pymc,cluster,postgres \
		ALSO='tests/commands/test_audit.py tests/commands/test_labels_beat_positions.py tests/evaluation/quality'
else
	@echo "No Python 3.12 or later was found, so the tests ran on one version only."
endif

# Or these two would start first, while the others wait for their environment.
newer $(LOWEST)/.installed: | $(VENV)/.extras
