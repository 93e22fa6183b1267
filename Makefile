# Each target installs what it needs into .venv. To choose the interpreter that makes it:
#     make test PYTHON=python3.12
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -c constraints.txt
# Tests start many interpreters, and each would compile JAX's source again without its bytecode.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --dist worksteal
# Installing compiles the native kernel, so a change to that installs again.
PINS := pyproject.toml constraints.txt $(addprefix tempgen_jax/models/_native/,kernel.cc build.py)

.PHONY: demo lint check test docs notebooks floors wheel asan gpu-check bench
.NOTPARALLEL:

demo: $(VENV)/core.stamp
	$(BIN)/tempgen run fair --out runs/fair

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python

check: lint
	$(PYTEST) -m "not slow"

test: lint
	$(PYTEST)

# The variable hides the theme's notice that its support ends in May 2027. No page causes it.
docs: $(VENV)/docs.stamp
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

notebooks: $(VENV)/dev.stamp
	$(BIN)/python tests/notebook_tools.py

# uv, since pip cannot resolve to the lowest versions.
floors: $(VENV)/venv.stamp
	$(INSTALL) uv
	$(BIN)/uv venv --clear --python $(BIN)/python $(VENV)/floors
	$(BIN)/uv pip install --python $(VENV)/floors --resolution lowest-direct --only-binary :all: \
		-r pyproject.toml --extra dev -e .
	$(subst $(BIN),$(VENV)/floors/bin,$(PYTEST))

# Build the wheel, and run a small grid from it outside the checkout. Then install it on the newest
# Python at hand with no constraints, and run the README's sweep and an NNX model there.
wheel: $(VENV)/dev.stamp
	$(BIN)/python tests/check_wheel.py

# The kernel's tests under AddressSanitizer, on a copy of the package. It needs GCC on Linux.
asan: $(VENV)/dev.stamp
	rm -rf build/asan && mkdir -p build/asan && cp -r tempgen_jax tests pyproject.toml build/asan
	cd build/asan && CXX=g++ CXXFLAGS="-g -fsanitize=address" \
		$(abspath $(BIN))/python -m tempgen_jax.models._native
	cd build/asan && ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		$(abspath $(BIN))/python -m pytest -s tests/models/native/test_convolution.py

# Compile for an H100 that need not be here. The plugin stays outside the environment's packages,
# where JAX would look for a card on every start. It needs Linux.
gpu-check: $(VENV)/cuda.stamp
	PYTHONPATH=$(VENV)/cuda $(BIN)/python tests/gpu_check.py

$(VENV)/cuda.stamp: $(VENV)/dev.stamp
	rm -rf $(VENV)/cuda
	version=$$($(BIN)/python -c 'import jaxlib; print(jaxlib.__version__)') && \
		$(INSTALL) --target $(VENV)/cuda --no-deps jax-cuda13-plugin==$$version \
		jax-cuda13-pjrt==$$version 'nvidia-cuda-nvcc==13.*' 'nvidia-nvvm==13.*'
	@touch $@

bench: $(VENV)/bench.stamp
	$(BIN)/python benchmarks/throughput.py

# With it, `make test` also runs the tests that import PyTorch modules. It is no part of the dev
# extra, since on Linux PyPI's build brings gigabytes of CUDA. For a CPU build, set
# PIP_EXTRA_INDEX_URL to the CPU index that PyTorch's installation guide names.
$(VENV)/torch.stamp: $(VENV)/venv.stamp constraints.txt
	$(INSTALL) $$(grep '^torch==' constraints.txt)
	@touch $@

$(VENV)/core.stamp: $(VENV)/venv.stamp $(PINS)
	$(INSTALL) -e .
	@touch $@

$(VENV)/dev.stamp $(VENV)/docs.stamp $(VENV)/bench.stamp: $(VENV)/%.stamp: $(VENV)/venv.stamp $(PINS)
	$(INSTALL) -e ".[$*]"
	@touch $@

$(VENV)/venv.stamp:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "tempgen_jax needs Python 3.11 or later, and $(PYTHON) is older or missing." >&2; \
		echo "Name another, as in: make $(or $(MAKECMDGOALS),demo) PYTHON=python3.12" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(CLEAR) $(VENV)
	@touch $@

# An interpreter named on the command line replaces a .venv that another one made.
ifeq ($(origin PYTHON),command line)
IDENTIFY := -c 'import sys; print(sys.base_prefix, sys.version)' 2>/dev/null
ifneq ($(shell $(PYTHON) $(IDENTIFY)),$(shell $(BIN)/python $(IDENTIFY)))
CLEAR := --clear
.PHONY: $(VENV)/venv.stamp
endif
endif
