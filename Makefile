PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
OLDER_RSL_RL := 5.4.2 5.5.2
ENVPOOL := $(VENV)/envpool-1.2.5

# The simulators cannot share an environment. Isaac Lab needs Python 3.12.
SIMULATORS := isaaclab mjlab maniskill
PYTHON_3_12 ?= python3.12

.PHONY: walk test test-main test-simulators $(SIMULATORS) format docs animation bench gpu

# make walk ROBOT=path/to/robot.xml trains another robot.
walk: $(VENV)/.installed
	$(BIN)/gaitway train velocity $(if $(ROBOT),--robot "$(ROBOT)")

test: test-main $(OLDER_RSL_RL:%=test-rsl-rl-%)

# Two workers, whose spare torch threads would spin on each other's core.
test-main: $(VENV)/.installed-dev $(ENVPOOL)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 PYTHONPATH=$(ENVPOOL) $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

$(OLDER_RSL_RL:%=test-rsl-rl-%): test-rsl-rl-%: $(VENV)/rsl-rl-% $(VENV)/.installed-dev
	PYTHONPATH=$< $(BIN)/pytest -k "rsl_rl and not sac and not sigterm"

test-simulators: $(SIMULATORS:%=test-%)

test-%: $(VENV)/%/.installed
	$(VENV)/$*/bin/python -m pytest tests/simulators/test_$*.py

# make isaaclab, make mjlab and make maniskill each give a `gaitway` in $(VENV)/NAME/bin.
$(SIMULATORS): %: $(VENV)/%/.installed

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(VENV)/.installed-dev
	$(BIN)/python docs/catalog.py
	$(BIN)/python docs/terms.py

# The README's docs/walk.gif, from a new run. It needs OSMesa: see docs/play.md.
animation: $(VENV)/.installed-dev
	folder=$$(mktemp -d) && trap 'rm -r "$$folder"' EXIT && \
		$(BIN)/gaitway train velocity --out "$$folder/run" && \
		$(BIN)/gaitway play "$$folder/run" --video docs/walk.gif --force --seconds 7 --size 528x296

bench: $(VENV)/.installed-dev $(ENVPOOL) $(VENV)/isaaclab-3.0.0 isaaclab mjlab \
		$(VENV)/unilab/.installed
	$(BIN)/python benchmarks/stepping.py
	$(BIN)/python benchmarks/learning.py
	$(BIN)/python benchmarks/adapters.py --isaac-lab $(VENV)/isaaclab-3.0.0
	$(VENV)/isaaclab/bin/python benchmarks/isaac_lab.py
	$(BIN)/python benchmarks/kinematics.py
	$(BIN)/python benchmarks/breadth.py
	$(BIN)/python benchmarks/race.py command gaitway rsl_rl unilab

# Each half lists what it could not run. Without a GPU this fails, as it has shown nothing.
gpu: $(VENV)/.installed-dev
	$(BIN)/pytest -k "gpu or two_devices"; tested=$$?; \
		$(BIN)/python benchmarks/gpu.py && exit $$tested

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[all,warp,play,dev,robots]"
	touch $@ $(VENV)/.installed

$(VENV)/rsl-rl-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ rsl-rl-lib==$*

# Apart, because it asks for an older package of robot files than the tests use.
$(VENV)/envpool-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ envpool==$* envpool-assets==0.3.0

# With uv, since pip takes many minutes over its 200 packages.
$(VENV)/isaaclab/.installed: pyproject.toml | $(BIN)/python
	$(PYTHON_3_12) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet uv
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python \
		isaaclab==3.0.0 hypothesis pytest --editable ".[all]"
	touch $@

$(VENV)/mjlab/.installed: WANTED := mjlab==1.6.1 --editable ".[all]"
$(VENV)/maniskill/.installed: WANTED := mani-skill==3.0.1 --editable .
$(VENV)/mjlab/.installed $(VENV)/maniskill/.installed: pyproject.toml | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile torch==2.13.0 hypothesis pytest $(WANTED)
	touch $@

# A peer in the benchmarks, without gaitway. RSL-RL 6.1 breaks its logger.
$(VENV)/unilab/.installed: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile \
		torch==2.13.0 "unilab[mujoco]==1.5.2" rsl-rl-lib==5.5.2
	touch $@

# Only its adapters are used, to compare with.
$(VENV)/isaaclab-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --ignore-requires-python --target $@ isaaclab==$*
