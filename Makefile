PYTHON ?= python3
BIN := .venv/bin
PACKAGES := $(patsubst %/pyproject.toml,%,$(wildcard packages/*/pyproject.toml))
EXTRAS_core := [report,tensorboard,tune]
EXTRAS_datasets := [walks]

.PHONY: demo test install wheelhouse gpu-bundle

demo: install
	$(BIN)/python examples/demo.py demo

# ENVS picks tox environments, as in `make test ENVS=core,lint`.
test: install
	$(BIN)/tox run $(if $(ENVS),-e $(ENVS))

install: .venv/installed

wheelhouse:
	$(PYTHON) scripts/wheelhouse.py $(ARGS)

gpu-bundle: install
	$(BIN)/python scripts/gpu_bundle.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Core is also named without its extras, or a pip older than 23.3 would look for it on PyPI.
.venv/installed: $(PACKAGES:%=%/pyproject.toml) constraints-dev.txt | $(BIN)/python
	$(BIN)/python -m pip install --no-compile -c constraints-dev.txt tox -e packages/core \
		$(foreach package,$(PACKAGES),-e '$(package)$(EXTRAS_$(notdir $(package)))')
	touch $@
