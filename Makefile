CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
ENGINE := .venv/bin
QGIS ?= .qgis
export DPBFN_PYTHON ?= $(CURDIR)/$(ENGINE)/python
export DPBFN_DATA ?= $(CURDIR)/../shared/data
export QGIS_ENV := $(abspath $(QGIS))
export IMAGE

.PHONY: setup run test test-engine test-plugin lint zip bench model screenshots

setup: $(QGIS)/.ready .venv/.ready

$(QGIS)/.ready: environment.yml
	@test -n "$(CONDA)" || { echo "Install micromamba, mamba or conda first." >&2; exit 1; }
	rm -rf "$(QGIS)"
	"$(CONDA)" env create --yes --quiet --prefix "$(QGIS_ENV)" --file environment.yml
	touch $@

# The Python and the library versions that the plugin installs for users.
PYTHON_VERSION := $(shell cat .python-version)
.venv/.ready: .python-version requirements.txt constraints.txt pyproject.toml
	test -x $(ENGINE)/pip -a -x $(ENGINE)/python$(PYTHON_VERSION) \
	  || python$(PYTHON_VERSION) -m venv --clear .venv \
	  || { rm -rf .python \
	    && "$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.python" --override-channels \
	      --channel conda-forge python=$(PYTHON_VERSION) \
	    && .python/bin/python -m venv --clear .venv; }
	$(ENGINE)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

run: setup
	@scripts/run

# Side by side. The engine's tests give way, as some of the plugin's watch the clock.
test: export OMP_WAIT_POLICY := passive
test: lint
	nice -n 19 $(MAKE) test-engine > .build/engine.log 2>&1 & engine=$$!; \
	  $(MAKE) test-plugin; plugin=$$?; wait $$engine; engine=$$?; \
	  cat .build/engine.log; exit $$((plugin || engine))

test-engine: setup
	$(ENGINE)/pytest tests/dpbfn $(ARGS)

# QGIS syncs files to disk whenever a project is opened, so the tests run far faster in memory.
IN_MEMORY = $(shell df -k /dev/shm 2>/dev/null | awk 'NR == 2 && $$4 > 4000000 { print "TMPDIR=/dev/shm" }')
test-plugin: setup zip
	$(IN_MEMORY) scripts/in-qgis python -m tests.plugin.launch $(ARGS)

# The link gives the repository the name that it has inside QGIS.
lint: setup
	mkdir -p .build && ln -sfn .. .build/dpbfn_roads
	$(ENGINE)/ruff check .
	$(ENGINE)/ruff format --check .
	cd .build && ../$(ENGINE)/mypy --config-file ../pyproject.toml -p dpbfn_roads.plugin -p dpbfn_roads.dpbfn
	PYTHONPATH=.build $(ENGINE)/lint-imports --no-cache
	$(ENGINE)/bandit --quiet --recursive __init__.py plugin dpbfn
	$(ENGINE)/detect-secrets-hook $$(python3 scripts/package.py --list)

zip:
	python3 scripts/package.py

bench: setup zip
	$(ENGINE)/python -m benchmarks.speed $(ARGS)

MODEL_DIR ?= .build/model
model: setup
	$(ENGINE)/python -m scripts.make_model "$(MODEL_DIR)"

screenshots: setup zip
	DPBFN_PICTURES=1 scripts/in-qgis python -m tests.plugin.launch tests/plugin/test_tutorial.py
