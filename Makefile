PYTHON ?= python3
UV := .venvs/uv/bin/uv
BIN := .venv/bin

.PHONY: test lint demo bench backends

test: .venv/ready
	$(BIN)/pytest $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

backends: .venvs/rotel/ready .venvs/phoenix/ready .venvs/strands/ready

$(UV):
	$(PYTHON) -m venv .venvs/uv
	.venvs/uv/bin/pip install --quiet uv

.venv/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --compile-bytecode --python .venv --editable '.[all]' --group test --group lint
	touch $@

# One environment for each dependency group that cannot, or should not, share the main one.
.venvs/bench/ready .venvs/strands/ready: PROJECT := --editable '.[all]'
.venvs/%/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(@D)
	$(UV) pip install --quiet --compile-bytecode --python $(@D) $(PROJECT) --group $*
	touch $@
