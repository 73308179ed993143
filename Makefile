PYTHON ?= python3
UV := .venvs/uv/bin/uv
INSTALL := $(UV) pip install --quiet --compile-bytecode
BIN := .venv/bin
unexport PYTHONDONTWRITEBYTECODE  # Or each process that a test starts would compile the source again.

.PHONY: demo test lint bench backends

demo: .venvs/demo/ready
	.venvs/demo/bin/agenteye demo $(ARGS)

# Back ends are slow to start, so their tests run only in CI, or with `make backends test BACKENDS=1`.
test: export WITHOUT_BACKENDS = $(if $(CI)$(BACKENDS),,1)
test: .venv/ready
	$(BIN)/pytest --numprocesses auto --dist worksteal $(ARGS)

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venvs/bench/ready .venvs/phoenix/ready
	.venvs/bench/bin/python -m benchmarks $(ARGS)

# Real back ends, and frameworks that need an environment of their own.
backends: .venvs/rotel/ready .venvs/phoenix/ready .venvs/strands/ready .venvs/uwsgi/ready .venvs/node/ready
backends: .venvs/chdb/ready .venvs/frameworks/ready

$(UV):
	$(PYTHON) -m venv .venvs/uv
	.venvs/uv/bin/pip install --quiet uv

.venv/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(INSTALL) --python .venv --editable '.[all]' --group test --group lint
	touch $@

# Each dependency group that cannot, or should not, share the main environment has its own.
PACKAGES = --group $*
.venvs/demo/ready: PACKAGES = --editable '.[ui]'
.venvs/old-clients/ready .venvs/uwsgi/ready: PACKAGES = --group $* --editable .
.venvs/bench/ready .venvs/frameworks/ready .venvs/strands/ready: PACKAGES = --group $* --editable '.[all]'
.venvs/core-test/ready .venvs/newest/ready: PACKAGES = --group core-test --editable '.[all]'
.venvs/%/ready: pyproject.toml | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(@D)
	$(INSTALL) --python $(@D) $(PACKAGES)
	touch $@

# Node's stock OTLP exporters, which send to `agenteye serve` in its tests.
.venvs/node/ready:
	mkdir -p $(@D)
	npm install --silent --no-audit --no-fund --prefix $(@D) $(addprefix @opentelemetry/,\
		api sdk-trace-node exporter-trace-otlp-http exporter-trace-otlp-proto)
	touch $@
