# Each target sets up what it needs in .venv. To use an environment of your own, in which jaxops
# and the extras are installed already, pass its interpreter: make test RUN=python
PYTHON ?= python3
VENV ?= .venv
OP ?= resize
SECTIONS_copy := depth_to_space as_strided
SECTIONS_exact := resize_exact
SECTIONS_grid := grid_sample
SECTIONS_scan := cumsum scan linear_scan
SECTIONS_crop := crop_and_resize
SECTIONS_head := resize_loss resize_argmax
SECTIONS := $(or $(SECTIONS_$(OP)),$(OP))

DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA.* Version: *\([0-9]*\).*/\1/p')
COMMA := ,
GPU_EXTRA := $(if $(DRIVER_CUDA),$(COMMA)cuda$(if $(filter 12,$(DRIVER_CUDA)),12,13))
# One architecture builds five times sooner than all of them.
export CUDAARCHS ?= $(if $(DRIVER_CUDA),native,90)
# Without a GPU, nothing would run what a fetched compiler builds.
export JAXOPS_FETCH_NVCC ?= $(if $(DRIVER_CUDA),ON,OFF)

installed = $(if $(RUN),,$(VENV)/has-$(1))
python := $(or $(RUN),$(VENV)/bin/python)
CXX_SOURCES := $(shell find cuda tests -name '*.cc' -o -name '*.cu' -o -name '*.cuh' -o -name '*.h')

.PHONY: demo test test-t4 test-tensorflow test-torchvision test-install wheel lint docs gpu sanitize

demo: $(call installed,demo)
	$(python) examples/demo.py demo.png

test: $(call installed,dev)
	$(python) -m pytest -n auto --maxprocesses 8 $(ARGS)

# With a T4's limits. A GPU runs the kernels from that card's PTX, in an environment of their own.
test-t4:
	$(MAKE) test ARGS="--t4 $(ARGS)" $(if $(DRIVER_CUDA),VENV=$(VENV)/t4 CUDAARCHS=75-virtual)

# TensorFlow pins packages of its own, so it gets an environment of its own.
test-tensorflow: $(if $(RUN),,$(VENV)/tensorflow/ready)
	$(or $(RUN),$(VENV)/tensorflow/bin/python) -m pytest tests/tensorflow $(ARGS)

# torchvision needs its own build of PyTorch, of several gigabytes.
test-torchvision: $(if $(RUN),,$(VENV)/torchvision/ready)
	$(or $(RUN),$(VENV)/torchvision/bin/python) -m pytest tests/torchvision $(ARGS)

# Installs a wheel, an sdist and a git URL outside the checkout, with and without the kernels.
test-install: $(call installed,dev)
	$(python) -m pytest tests/install $(ARGS)

# manylinux wheels, for every supported Python and GPU.
wheel:
	env -u CUDAARCHS tools/manylinux.sh $(ARGS)

lint: $(call installed,dev)
	$(python) -m ruff check .
	$(python) -m ruff format --check .
	$(python) -m mypy
	$(dir $(python))clang-format --dry-run -Werror $(CXX_SOURCES)

# The API reference, from the docstrings.
docs: $(call installed,demo)
	$(python) docs/write_api.py

# One op's tests, where a missing GPU is a failure, and then its benchmark.
gpu: $(call installed,dev)
	$(python) -m pytest -q -n auto --maxprocesses 8 --require-gpu -k 'not emulated' tests/$(OP)
	$(python) -m benchmarks.gpu $(SECTIONS) $(ARGS)

# The tests give each array an allocation of its own, so memcheck sees where it ends. One process runs
# them, since the sanitizer itself can crash when it follows child processes.
sanitize: $(call installed,dev)
	for tool in memcheck racecheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 \
	    --kernel-name kns=jaxops --report-api-errors no \
	    --target-processes application-only --launch-timeout 100 \
	    $(python) -m pytest -q --require-gpu -k 'not emulated' \
	    $(wildcard $(patsubst %,tests/$(OP)/test_%.py,kernels operators line routes)) || exit; \
	done

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml CMakeLists.txt $(wildcard tools/*.py) $(filter cuda/%,$(CXX_SOURCES)) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable '.[$*$(GPU_EXTRA)]'
	touch $@

$(VENV)/tensorflow/ready $(VENV)/torchvision/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	JAXOPS_CUDA=OFF $(@D)/bin/python -m pip install --quiet --editable '.[$(notdir $(@D))]'
	touch $@
