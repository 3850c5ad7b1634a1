BIN := .venv/bin
# uv provides the interpreter of .python-version, whichever Python is the default.
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)
INSTALL := $(UV) pip install --quiet --constraint constraints.txt
CONDA := $(shell command -v micromamba || command -v mamba || command -v conda)
PARALLEL_PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)

# The tests use these for METEOR, synthetic speech, the review page, and reading exports back.
PROGRAMS := java espeak-ng chromium ffprobe
APT_PACKAGES := default-jre-headless espeak-ng chromium ffmpeg fonts-dejavu-core
MISSING_PROGRAMS = $(strip $(foreach program,$(PROGRAMS),$(if $(shell command -v $(program)),,$(program))))

# The tests start hundreds of processes. Without cached bytecode, each would compile PyTorch and Ray again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-quick test-programs lint constraints

install: .venv/installed

demo: install
	$(BIN)/causalchapter chapter examples/lectures demo-output
	@echo
	@$(BIN)/causalchapter status demo-output --chapters

test: .venv/test-installed test-programs .tools/gpu-host/installed
	$(PARALLEL_PYTEST) -m "not slow"
	$(BIN)/pytest -m slow

test-quick: .venv/test-installed test-programs
	$(PARALLEL_PYTEST) -m "not slow and not lengthy"

test-programs: .tools/conda/installed
	$(if $(MISSING_PROGRAMS),$(if $(shell command -v apt-get),,$(error Install these programs: $(MISSING_PROGRAMS))))
	$(if $(MISSING_PROGRAMS),$(SUDO) apt-get update -qq)
	$(if $(MISSING_PROGRAMS),$(SUDO) apt-get install -y -qq --no-install-recommends $(APT_PACKAGES))

lint: .venv/test-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Moves the tested versions to the newest that pyproject.toml allows.
constraints: | $(UV)
	$(UV) pip compile --quiet --universal --python-version $(shell cat .python-version) --upgrade --extra test \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

.tools/uv/bin/uv:
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	@touch $@

.venv/installed: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --python $(BIN)/python --editable .
	@touch $@

.venv/test-installed: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --python $(BIN)/python --editable '.[test]'
	@touch $@ .venv/installed

.tools/conda/installed: Makefile
	$(if $(CONDA),,$(error The tests need micromamba, mamba or conda, to install MinIO and llama.cpp from conda-forge))
	$(CONDA) create --quiet --yes --prefix $(CURDIR)/$(@D) --override-channels --channel conda-forge \
		minio-server 'llama.cpp=*=cpu*' python=3.12
	@touch $@

# What a typical GPU host has: Python 3.12 and the model libraries. The benchmarks must run there from source.
.tools/gpu-host/installed: .tools/conda/installed constraints.txt | $(UV)
	$(UV) venv --quiet --clear --no-project --python .tools/conda/bin/python3.12 $(@D)
	$(INSTALL) --python $(@D)/bin/python torch transformers peft open_clip_torch
	@touch $@
