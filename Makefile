# make train [ARGS="seed=2"]   set everything up, and train Breakout
# make test                    set everything up, and run the tests
# make lint, sanitize, targets see docs/development.md
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
BIN := $(abspath $(VENV))/bin
PIP := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check

# Folders too, so that a file that is added or removed also counts as a change.
NATIVE := $(shell find native) CMakeLists.txt pyproject.toml
CPP := $(shell find native tests -name '*.cpp' -o -name '*.hpp')

.PHONY: install train test lint sanitize targets
install: $(VENV)/.built

train: install
	"$(BIN)/python" -m runner env=breakout device=auto $(ARGS)

# In a process for each core, so idle torch threads must sleep.
test: install
	OMP_WAIT_POLICY=passive "$(BIN)/python" -m pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

$(VENV)/.made:
	$(PYTHON) scripts/make_venv.py $(VENV)
	$(PIP) scikit-build-core pybind11 cmake ninja
	touch $@

# Editable, so that only C++ needs a rebuild; in a lasting build folder, so that it is a short one.
$(VENV)/.built: $(VENV)/.made $(NATIVE)
	@echo "Installing the dependencies and compiling the C++; the first time takes a few minutes"
	PATH="$(BIN):$$PATH" $(PIP) --no-build-isolation --editable ".[test]" \
		--config-settings=build-dir=$(BUILD)/{wheel_tag}
	touch $@

$(VENV)/.linters: $(VENV)/.built
	"$(BIN)/python" -c "from importlib.metadata import requires; \
		print(*(r.split(';')[0] for r in requires('runner') if 'lint' in r.partition(';')[2]))" \
		| xargs $(PIP)
	touch $@

lint: $(VENV)/.linters
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"
	"$(BIN)/clang-format" --dry-run --Werror $(CPP)

sanitize: install
	PATH="$(BIN):$$PATH" scripts/sanitize.sh $(BUILD)

targets:
	scripts/check_targets.sh $(BUILD)
