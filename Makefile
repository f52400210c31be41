PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
OLDER_RSL_RL := $(VENV)/rsl-rl-5.4.2 $(VENV)/rsl-rl-5.5.2

.PHONY: walk test format docs bench

# make walk ROBOT=path/to/robot.xml trains another robot.
walk: $(VENV)/.installed
	$(BIN)/gaitway train velocity $(if $(ROBOT),--robot "$(ROBOT)")

test: $(VENV)/.installed-dev $(OLDER_RSL_RL)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest
	for folder in $(OLDER_RSL_RL); do \
		PYTHONPATH=$$folder $(BIN)/pytest -k "rsl_rl and not sac and not sigterm" || exit; \
	done

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

docs: $(VENV)/.installed-dev
	$(BIN)/python docs/catalog.py

bench: $(VENV)/.installed-dev $(VENV)/isaaclab-3.0.0
	$(BIN)/python benchmarks/stepping.py
	$(BIN)/python benchmarks/adapters.py --isaac-lab $(VENV)/isaaclab-3.0.0
	$(BIN)/python benchmarks/kinematics.py
	$(BIN)/python benchmarks/training.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[all,dev,robots]"
	touch $@ $(VENV)/.installed

$(VENV)/rsl-rl-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $@ rsl-rl-lib==$*

# Only its adapters are used, to compare with.
$(VENV)/isaaclab-%: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --ignore-requires-python --target $@ isaaclab==$*
