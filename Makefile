# Everything here works on a fresh machine that has micromamba, mamba or conda.
ENV := $(CURDIR)/.conda
CONDA ?= $(firstword $(MAMBA_EXE) $(shell command -v micromamba; command -v mamba; command -v conda; true) $(CONDA_EXE))
JOBS ?= $(shell n=$$(nproc); echo $$((n < 16 ? n : 16)))

export PATH := $(ENV)/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export PYTHONNOUSERSITE := 1

SOURCES := CMakeLists.txt pyproject.toml $(shell find src python -type f -not -path '*/__pycache__/*')
CXX_FILES = $(shell find src tests -name '*.cpp' -o -name '*.hpp')
BUILD := build/release
FUZZ_SECONDS ?= 15

.PHONY: install demo docs test test-dask lint types format sanitize fuzz bench bench-full soak clean

install: .conda/.installed

.conda/.created: environment.yml
ifeq ($(CONDA),)
	@echo "error: watchbill's libraries come from conda-forge, and none of micromamba, mamba or conda is on PATH"
	@echo "hint: install micromamba (https://mamba.readthedocs.io) or Miniforge (https://conda-forge.org/download),"
	@echo "      or load your site's conda module, then run make again"
	@exit 1
endif
	rm -rf .conda $(BUILD)
	mkdir -p build
	sed '$(if $(WATCHBILL_PYTHON_VERSION),s/- python .*/- python $(WATCHBILL_PYTHON_VERSION).*/)' environment.yml >build/environment.yml
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix "$(ENV)" --file build/environment.yml
	touch $@

# The C++ tests are configured in the same build, so that `make test` compiles nothing twice.
.conda/.installed: .conda/.created $(SOURCES)
	@echo "Building watchbill; the first time takes a few minutes"
	CC="$(ENV)/bin/gcc" CXX="$(ENV)/bin/g++" CMAKE_PREFIX_PATH="$(ENV)" \
	  .conda/bin/python -m pip install --quiet --no-build-isolation --no-deps --root-user-action=ignore \
	  -Cbuild-dir=$(BUILD) -Ccmake.define.WATCHBILL_TESTS=ON -Cbuild.targets=_core -Cbuild.targets=watchbill-rank \
	  -Cbuild.targets=watchbill-observe .
	touch $@

demo: install
	.conda/bin/watchbill run examples/ocean_analysis.py -w demo

# The site starts afresh each time, or a warning would be given only on the first build.
docs: install
	rm -rf build/docs
	.conda/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs
	@echo "The manual is at build/docs/index.html"

test: install
	.conda/bin/cmake --build $(BUILD)
	.conda/bin/ctest --test-dir $(BUILD) --output-on-failure
	.conda/bin/python -m pytest

# $(1): a name; $(2): the version of Dask to put ahead of the environment's own.
define with_dask
	rm -rf build/dask-$(1)
	.conda/bin/python -m pip install --quiet --root-user-action=ignore --no-deps --target build/dask-$(1) dask$(2) distributed$(2)
	PYTHONPATH="$(CURDIR)/build/dask-$(1)" .conda/bin/python -m pytest tests/large_data tests/pool/test_failures.py tests/pool/test_values.py \
	  -k 'dask and not step and not gibibytes'
endef

test-dask: install
	$(call with_dask,oldest,==2025.9.1)
	$(call with_dask,newest,)

lint: install
	.conda/bin/clang-format --dry-run --Werror $(CXX_FILES)
	.conda/bin/ruff format --check
	.conda/bin/ruff check
	.conda/bin/mypy
	PYTHONPATH=python .conda/bin/lint-imports --no-cache
	{ find $(BUILD) -name 'unity_*.cxx'; ls src/rank/*.cpp tests/fuzz/*.cpp; } | xargs -P $(JOBS) -n 1 \
	  .conda/bin/clang-tidy --quiet -p $(BUILD) "--extra-arg=-isystem$(ENV)/include" "--extra-arg=-I$(CURDIR)/src"

types: install
	.conda/bin/python -c 'from watchbill import _core; print(end=_core.python_types())' >python/watchbill/base/types.pyi

format: .conda/.created
	.conda/bin/clang-format -i $(CXX_FILES)
	.conda/bin/ruff check --fix --quiet
	.conda/bin/ruff format

# $(1): the sanitizers; $(2): the build's name; $(3): the parts to test, or all.
define sanitized
	.conda/bin/cmake -S . -B build/$(2) -G Ninja -DWATCHBILL_TESTS=ON -DCMAKE_UNITY_BUILD=ON "-DCMAKE_PREFIX_PATH=$(ENV)" \
	  "-DCMAKE_CXX_COMPILER=$(ENV)/bin/g++" "-DCMAKE_CXX_FLAGS=-g1 -fsanitize=$(1) -fno-sanitize-recover=all"
	.conda/bin/cmake --build build/$(2) $(if $(3),--target $(3)_test)
	setarch -R .conda/bin/ctest --test-dir build/$(2) --output-on-failure $(if $(3),-R '^$(3)$$')
endef
comma := ,

sanitize: .conda/.created
	$(call sanitized,address$(comma)undefined,asan,)
	$(call sanitized,thread,tsan,pool)

fuzz: install
	.conda/bin/cmake -S . -B build/fuzz -G Ninja -DWATCHBILL_FUZZ=ON -DWATCHBILL_FUZZ_SECONDS=$(FUZZ_SECONDS) \
	  "-DCMAKE_PREFIX_PATH=$(ENV)" "-DCMAKE_CXX_COMPILER=$(ENV)/bin/clang++-22"
	.conda/bin/cmake --build build/fuzz --target fuzz
	.conda/bin/python -m pip install --quiet --root-user-action=ignore atheris
	mkdir -p build/fuzz/tests/fuzz/corpus/text_files
	cd build/fuzz/tests/fuzz && "$(ENV)/bin/python" "$(CURDIR)/tests/fuzz/text_files.py" -seed=1 -timeout=10 -rss_limit_mb=1024 \
	  -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 corpus/text_files "$(CURDIR)/tests/fuzz/seeds/text_files"

.peers: | .conda/.created
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix "$(CURDIR)/.peers" --file bench/peers.yml \
	  || { rm -rf .peers; echo "The peers could not be installed; their rows will say so"; }

bench: install .peers
	.conda/bin/python bench/run.py

bench-full: install .peers
	.conda/bin/python bench/run.py --full

soak: install
	.conda/bin/python tools/soak.py --faults 500
	.conda/bin/python tools/endurance.py

clean:
	rm -rf .conda .peers build demo
