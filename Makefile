# Every target installs what it needs: Debian packages on the system, the rest in .venv and build/.

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
ARGS ?=
KIT ?= build/gpu-kit
KIT_PYTHONS ?= $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
PEER ?= $(PYTHON)
SAMPAN_DATA ?= $(CURDIR)/data

BIN := .venv/bin
STAGE := @scripts/stage.sh
NEED := @scripts/system-packages.sh
# Without isolation the build folder stays valid, so only what changed is compiled again.
IN_PLACE := --quiet --no-build-isolation --no-deps --no-index
INSTALL := $(BIN)/pip install $(IN_PLACE)
CONFIGURE := cmake -S . -G Ninja --log-level=WARNING -DSAMPAN_TESTS=ON -DSAMPAN_UNITY=ON
PYTEST := $(BIN)/pytest --quiet --numprocesses=2
# For tests that were asked for by name, where a skip would pass for a success.
STRICT := env SAMPAN_NO_SKIPS=1
CLUSTER_PACKAGES := etcd-server iproute2 openmpi-bin openssh-client openssh-server openssl
# On the path, ruff lays out the signatures. The notice is about a version that is not used.
MKDOCS := env PATH="$(CURDIR)/$(BIN):$(PATH)" NO_MKDOCS_2_WARNING=1 mkdocs
CXX_FILES = $(shell find src tests -name '*.cc' -o -name '*.h')
PUBLIC_FILES = $(shell find include examples -name '*.c' -o -name '*.cc' -o -name '*.h')

export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
# nvcc takes minutes, so here the CUDA module is built only on request: make build SAMPAN_CUDA=ON
export SAMPAN_CUDA ?= OFF
# The tests with these markers have targets of their own, whose -m replaces this one.
export PYTEST_ADDOPTS += -m 'not (browser or hosts or kenlm or kubernetes or large or partition or published or real_data or torch)'

.NOTPARALLEL:
# No target makes a file of its own name.
.PHONY: $(shell sed -n 's/^\([a-z][a-z0-9-]*\):.*/\1/p' Makefile)

help:
	@echo 'make demo            train a text classifier; ARGS="--epochs 3" passes options'
	@echo 'make install         compile Sampan and install it in .venv'
	@echo 'make build           the same, with the extras and the development tools'
	@echo 'make test            test-python, test-legacy, test-cluster and test-c (the C library)'
	@echo 'make test-slow       what needs other builds: test-gradients (in double), test-cpp'
	@echo '                     (sanitized), test-fuzz (seeded), test-cuda and test-cuda-build;'
	@echo '                     also test-pretrained and test-browser'
	@echo 'make test-legacy     v1 configs, sampan train, py_paddle, Fluid and Python 2; part of make test'
	@echo 'make confirm-python2 check the Python 2 tests themselves against a real Python 2.7'
	@echo 'make test-cluster    real MPI, servers, etcd and ssh on loopback; part of make test'
	@echo 'make test-kills      kill 100 processes of a fault-tolerant job; ARGS= is the seed'
	@echo 'make test-partition  cut such a job in two with network namespaces (as root)'
	@echo 'make test-hosts      jobs on four hosts that are namespaces, each with an sshd (as root)'
	@echo 'make test-kubernetes the manifests of sampan launch against a real kube-apiserver'
	@echo 'make test-cuda       the CUDA back end on its host build, with no GPU; part of test-slow'
	@echo 'make test-cuda-build compile and link the CUDA module, if there is an nvcc'
	@echo 'make test-gpu        the same tests on a real GPU; bench-gpu times it against PyTorch'
	@echo 'make gpu-kit         fetch what those two need on a machine with no network'
	@echo 'make test-soak       random networks and batches, sanitized, for half an hour or ARGS= seconds'
	@echo 'make test-large      full-size cases: a table of 9 GB, DeepSpeech2, 200,000 batches'
	@echo 'make test-pretrained download published encoders, and compare them with recorded results'
	@echo 'make test-browser    the page of sampan serve, in Chromium'
	@echo 'make test-torch      compare layers, fine-tuning and a published ResNet-50 with PyTorch'
	@echo 'make test-data       read the real data sets in the folder SAMPAN_DATA'
	@echo 'make test-kenlm      compare the n-gram scores of CTC decoding with KenLM'
	@echo 'make test-lowest     the lowest allowed versions of all dependencies, on Python 3.10'
	@echo 'make test-optimised  the C++ tests, compiled as for a release'
	@echo 'make test-avx512     those and the conformance tests on AVX-512; fails without it'
	@echo 'make test-threads    eight threads on one model under ThreadSanitizer'
	@echo 'make test-arm        the C++ tests, cross-compiled for NEON, under QEMU'
	@echo 'make test-no-avx     train on an emulated processor that has no AVX'
	@echo 'make fuzz            fuzz each parser, in C++ and in Python, for a minute or ARGS= seconds'
	@echo 'make lint            lint-quick (formatting and types) and lint-tidy (clang-tidy)'
	@echo 'make format          format the Python and C++ sources'
	@echo 'make hooks           format and check the files of each commit'
	@echo 'make docs            build the manual into build/manual; make docs-serve shows it'
	@echo 'make docs-pictures   draw the diagrams of the manual again'
	@echo 'make bench           time training against PyTorch and JAX; ARGS= names workloads'
	@echo 'make bench-scaling   time Sampan alone with more threads, longer sequences and larger batches'
	@echo 'make bench-inference time inference against ONNX Runtime and PyTorch'
	@echo 'make bench-encoders  time pretrained encoders against five other engines'
	@echo 'make bench-fluid     time Fluid programs against PaddlePaddle 1.8.5'
	@echo 'make bench-serving   time sampan serve against the library; ARGS=endurance takes 5 minutes'
	@echo 'make bench-classifiers  compare the classifiers of texts and tables with scikit-learn'
	@echo 'make bench-csv       measure the speed and the memory of reading large CSV files'
	@echo 'make bench-tagger    chunk F1 on CoNLL-2000; ARGS="--encoder NAME" fine-tunes an encoder'
	@echo 'make bench-recommender recall on MovieLens, beside a truncated SVD'
	@echo 'make bench-cluster   time a synchronous step against DistributedDataParallel'
	@echo 'make dist            put the sdist, a wheel and a .deb of the C library into dist/'
	@echo 'make dist-check      install each of those outside the checkout, and each extra alone; run them'
	@echo 'make package-check   install a wheel, an sdist and a git URL on old and new Pythons'
	@echo 'make clean           remove .venv, build/ and dist/'

minimal-environment:
	$(NEED) g++ cmake ninja-build libhwy-dev nlohmann-json3-dev python3-dev python3-venv
	$(STAGE) "Python environment" scripts/venv.sh $(PYTHON) .venv minimal

environment: minimal-environment
	$(STAGE) "Extras and development tools" scripts/venv.sh $(PYTHON) .venv dev

install: minimal-environment
ifeq ($(origin PYTHON),command line)
	@test "$$($(PYTHON) --version)" = "$$($(BIN)/python --version)" || { \
		echo ".venv has $$($(BIN)/python --version). To use $(PYTHON), run make clean first." >&2; \
		exit 1; }
endif
	$(STAGE) "Build (the first takes some minutes)" $(INSTALL) -C build-dir=build/release .

build: environment install

demo: install
	$(NEED) wordnet-base || echo "The demo will download WordNet instead."
	@$(BIN)/sampan demo $(ARGS)

test: test-python test-legacy test-cluster test-c

test-slow: test-gradients test-cpp test-fuzz test-cuda test-cuda-build test-pretrained test-browser

test-python: build
	$(NEED) graphviz || echo "The test of diagrams will be skipped."
	$(STAGE) "Python tests" $(PYTEST)

# One at a time, since the largest needs 9 GB of memory and as much disk.
test-large: build
	$(STAGE) "Full-size cases" $(STRICT) SAMPAN_LARGE=1 \
		$(BIN)/pytest --quiet -m large $(ARGS)
ifeq ($(ARGS),)
	$(STAGE) "200,000 batches of a Fluid program" $(STRICT) SAMPAN_LARGE=1 \
		$(BIN)/pytest --quiet -m large tests/fluid
endif

test-pretrained: build
	$(STAGE) "Published encoders" $(STRICT) $(BIN)/pytest --quiet -m published tests/pretrained

# Ubuntu packages Chromium only as a snap, so a driver that is already there is used.
test-browser: build
	@command -v chromedriver >/dev/null || scripts/system-packages.sh chromium chromium-driver
	$(STAGE) "The server's page" $(STRICT) $(BIN)/pytest --quiet -m browser tests/server

resnet-weights: build
	$(STAGE) "Hugging Face's client" $(BIN)/pip install --quiet --group weights
	$(STAGE) "Weights of ResNet-50" env PYTHONPATH=examples $(BIN)/python -B -c \
		'import pretrained_resnet; pretrained_resnet.download("build/resnet-50")'

test-torch: resnet-weights peer-generic
	$(STAGE) "transformers" build/peers/generic/bin/python -m pip install --quiet 'transformers>=5'
	$(STAGE) "Comparisons with PyTorch" $(STRICT) SAMPAN_RESNET="$(CURDIR)/build/resnet-50" \
		SAMPAN_TORCH_PYTHON="$(CURDIR)/build/peers/generic/bin/python" $(PYTEST) -m torch

test-data: resnet-weights
	$(STAGE) "Real data sets" $(STRICT) SAMPAN_RESNET="$(CURDIR)/build/resnet-50" \
		SAMPAN_DATA="$(SAMPAN_DATA)" $(PYTEST) -m real_data

test-kenlm: build
	$(STAGE) "KenLM" $(BIN)/pip install --quiet \
		"$$($(BIN)/python scripts/requirements.py --extras | grep ^kenlm)"
	$(STAGE) "Comparisons with KenLM" $(STRICT) $(BIN)/pytest --quiet -m kenlm

LOWEST := build/lowest/venv
LOWEST_PYTEST := $(STRICT) $(LOWEST)/bin/pytest --quiet --numprocesses=2
test-lowest: minimal-environment
	$(NEED) graphviz $(CLUSTER_PACKAGES)
	$(STAGE) "Python 3.10" scripts/conda-env.sh build/pythons/oldest python=3.10
	$(STAGE) "Lowest versions" scripts/venv.sh build/pythons/oldest/bin/python $(LOWEST) lowest
	$(STAGE) "Build" $(LOWEST)/bin/pip install $(IN_PLACE) -C build-dir=build/lowest/cmake .
	$(STAGE) "Python tests" $(LOWEST_PYTEST)
	$(STAGE) "Comparisons with KenLM" $(LOWEST_PYTEST) -m kenlm
	$(STAGE) "Tests of classic programs" $(LOWEST_PYTEST) tests/legacy tests/fluid
	$(STAGE) "Cluster tests" $(LOWEST_PYTEST) --dist=loadfile tests/cluster

test-cuda: build
	@cmake -S . -G Ninja --log-level=WARNING -B build/cuda-host -DSAMPAN_CUDA=OFF \
		-DSAMPAN_CUDA_HOST=ON
	$(STAGE) "Host build of the CUDA module" cmake --build build/cuda-host --target sampan_cuda_host
	$(STAGE) "Tests on emulated GPUs" \
		env _SAMPAN_GPU_MODULE="$(CURDIR)/build/cuda-host/libsampan_cuda_host.so" $(PYTEST) tests/gpu

test-cuda-build: minimal-environment
	$(NEED) doctest-dev
	$(STAGE) "CUDA module for sm_80 and sm_90" scripts/cuda-build.sh build/cuda

gpu-kit: environment
	$(STAGE) "Kit for a machine with a GPU" scripts/gpu-kit.sh $(BIN)/python $(KIT) $(KIT_PYTHONS)

# Once there is a kit, these three touch neither the network, the system nor .venv.
gpu-build:
	@test -f $(KIT)/requirements.txt || $(MAKE) gpu-kit
	$(STAGE) "Build with CUDA" scripts/gpu-build.sh $(PYTHON) $(KIT)

test-gpu: gpu-build
	$(STAGE) "Tests on the GPU" env PYTHONPATH="$(CURDIR)/build/gpu/site" \
		$(PYTHON) -m pytest --quiet --numprocesses=auto --maxprocesses=8 tests/gpu $(ARGS)

bench-gpu: gpu-build
	PYTHONPATH="$(CURDIR)/build/gpu/site" $(PYTHON) benchmarks/gpu.py --peer $(PEER) $(ARGS)

test-legacy: build
	$(STAGE) "Tests of classic programs" $(PYTEST) tests/legacy tests/fluid

confirm-python2: build
	$(STAGE) "Python 2.7" scripts/conda-env.sh build/peers/python2 python=2.7 'numpy<1.16' pillow six
	$(STAGE) "Idioms on Python 2.7" env SAMPAN_REAL_PYTHON2="$(CURDIR)/build/peers/python2/bin/python" \
		$(PYTEST) tests/legacy/test_python2_idioms.py

test-cluster: build
	$(NEED) $(CLUSTER_PACKAGES)
	$(STAGE) "Cluster tests" $(PYTEST) --dist=loadfile tests/cluster

test-kills: build
	$(NEED) etcd-server
	$(STAGE) "100 kills" env SAMPAN_TEST_KILLS=100 SAMPAN_TEST_SEED=$(or $(ARGS),1) \
		$(BIN)/pytest --quiet --capture=no tests/cluster/test_kills.py -k random_moments

# These two run in a network namespace of their own, so the machine's network is never touched.
test-partition: build
	$(NEED) etcd-server iproute2 util-linux
	$(STAGE) "Partition" $(STRICT) SAMPAN_TEST_PARTITION=1 unshare --net \
		$(BIN)/pytest --quiet --capture=no tests/cluster/test_kills.py -m partition

test-hosts: build
	$(NEED) $(CLUSTER_PACKAGES) hostname mount util-linux
	$(STAGE) "Four hosts" $(STRICT) SAMPAN_TEST_HOSTS=1 unshare --net \
		$(BIN)/pytest --quiet tests/cluster/test_hosts.py -m hosts

test-kubernetes: build
	$(NEED) etcd-server openssl
	$(STAGE) "Kubernetes" scripts/conda-env.sh build/kubernetes kubernetes-server kubernetes-client
	$(STAGE) "Manifests" $(STRICT) SAMPAN_KUBERNETES_BIN="$(CURDIR)/build/kubernetes/bin" \
		$(PYTEST) -m kubernetes tests/cluster

# The C library is linked from the objects that the Python extension was.
test-c: build
	$(NEED) pkgconf
	$(STAGE) "C library" cmake --build build/release --target c_library
	@rm -rf build/prefix
	@cmake --install build/release --component c_library --prefix build/prefix >/dev/null
	$(STAGE) "C library tests" $(PYTEST) --dist=loadfile tests/capi

test-gradients: environment
	$(STAGE) "Double build" $(INSTALL) --upgrade --target build/double/site \
		-C build-dir=build/double/cmake -C cmake.define.SAMPAN_DOUBLE=ON \
		-C cmake.define.CMAKE_CXX_FLAGS_RELEASE=-O0 .
	$(STAGE) "Gradient checks" env PYTHONPATH="$(CURDIR)/build/double/site" \
		$(PYTEST) tests/gradients

# With Clang, so that the same build serves libFuzzer. It finds deprecated calls in libstdc++ 12.
# The tests are so short that optimising would cost more time than it saved.
OPTIMISE = -O0
sanitized: environment
	$(NEED) doctest-dev clang-19 libclang-rt-19-dev
	@$(CONFIGURE) -B build/sanitize -DSAMPAN_SANITIZE=ON -DSAMPAN_FUZZ=ON \
		-DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_CXX_FLAGS="$(OPTIMISE) -g1 -Wno-deprecated-declarations"
	$(STAGE) "Sanitized build" cmake --build build/sanitize

test-cpp: sanitized
	$(STAGE) "C++ tests" ctest --test-dir build/sanitize --parallel $(JOBS) --output-on-failure

# The sanitized build has no cache of buffers, so the tests of that cache run here.
test-optimised: minimal-environment
	$(NEED) doctest-dev
	@$(CONFIGURE) -B build/optimised -DSAMPAN_CUDA_HOST=OFF -DCMAKE_BUILD_TYPE=Release \
		-DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG"
	$(STAGE) "Optimised build" cmake --build build/optimised --target test_kernels test_engine test_capi
	$(STAGE) "C++ tests" ctest --test-dir build/optimised --parallel $(JOBS) --output-on-failure

# The engine refuses an instruction set that the processor lacks. QEMU cannot emulate this one.
test-avx512: export SAMPAN_ISA = avx512
test-avx512: build test-optimised
	$(STAGE) "Conformance on AVX-512" $(STRICT) $(PYTEST) tests/layers/test_conformance.py

test-fuzz: build sanitized
	$(STAGE) "Seeded fuzzing" scripts/fuzz.sh build/sanitize
	$(STAGE) "Seeded fuzzing of the parsers in Python" $(PYTEST) tests/fuzz

fuzz: OPTIMISE = -O1
fuzz: build sanitized
	$(STAGE) "Fuzzing" scripts/fuzz.sh build/sanitize $(or $(ARGS),60)
	$(STAGE) "Fuzzing of the parsers in Python" env SAMPAN_FUZZ_SECONDS=$(or $(ARGS),60) \
		$(PYTEST) tests/fuzz
	$(STAGE) "Mutants of Fluid models" env SAMPAN_FUZZ_SECONDS=$(or $(ARGS),60) \
		$(PYTEST) tests/fluid -k mutant

# Python itself is not sanitized, so the runtime is preloaded, and libstdc++ for it to find `throw`.
# Python frees little at exit, so leaks are left to test-cpp.
test-soak: environment
	$(STAGE) "Sanitized extension" env CXX=g++ $(INSTALL) --upgrade --target build/soak/site \
		-C build-dir=build/soak/cmake -C cmake.define.SAMPAN_SANITIZE=ON -C install.strip=false \
		-C cmake.build-type=RelWithDebInfo -C cmake.define.CMAKE_CXX_FLAGS_RELWITHDEBINFO="-O1 -g1" .
	$(STAGE) "Random networks and batches" env PYTHONPATH="$(CURDIR)/build/soak/site" \
		LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=3072 \
		UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc SAMPAN_SOAK_SECONDS=$(or $(ARGS),1800) \
		$(BIN)/pytest --quiet --capture=no tests/engine/test_speech_network.py tests/engine/test_soak.py

test-threads: environment
	$(NEED) doctest-dev clang-19 libclang-rt-19-dev
	@$(CONFIGURE) -B build/threads -DCMAKE_CXX_COMPILER=clang++-19 \
		-DCMAKE_CXX_FLAGS="-O0 -g1 -fsanitize=thread"
	$(STAGE) "ThreadSanitizer build" cmake --build build/threads --target test_capi
	$(STAGE) "Threads" env SAMPAN_NUM_THREADS=4 build/threads/test_capi

# Highway is linked into a folder of its own, to keep the host's other headers out.
test-arm: environment
	$(NEED) doctest-dev g++-aarch64-linux-gnu qemu-user
	@mkdir -p build/arm/headers && ln -sf /usr/include/hwy build/arm/headers/
	@$(CONFIGURE) -B build/arm --toolchain cmake/aarch64.cmake -DSAMPAN_CUDA_HOST=OFF \
		-DSAMPAN_HIGHWAY_INCLUDE="$(CURDIR)/build/arm/headers" -DCMAKE_CXX_FLAGS=-O1
	$(STAGE) "Arm build" cmake --build build/arm --target test_kernels test_engine test_capi
	$(STAGE) "C++ tests on Arm" ctest --test-dir build/arm --parallel $(JOBS) --output-on-failure

test-no-avx: build
	$(NEED) qemu-user
	$(STAGE) "Without AVX" qemu-x86_64 -cpu Nehalem $(BIN)/python scripts/train_tiny.py

linters: environment
	$(NEED) clang-format-19 clang-tidy-19 doctest-dev

lint: lint-quick lint-tidy

# mypy reads the extension's stub, which the build generates.
lint-quick: linters build
	$(STAGE) "ruff check" $(BIN)/ruff check
	$(STAGE) "ruff format" $(BIN)/ruff format --check
	@cp build/release/_core.pyi python/sampan/
	$(STAGE) "mypy" $(BIN)/mypy
	$(STAGE) "clang-format" clang-format-19 --dry-run --Werror $(CXX_FILES) $(PUBLIC_FILES)

# build/tidy is never compiled: it only gives clang-tidy the flags of every source file.
lint-tidy: linters
	@$(CONFIGURE) -B build/tidy -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"
	@sed -n 's/^ *"file": "\(.*\)".*/\1/p' build/tidy/compile_commands.json | grep -v /nanobind/ | \
		scripts/stage.sh "clang-tidy" xargs -d '\n' -P $(JOBS) -n 1 clang-tidy-19 -p build/tidy --quiet \
		--extra-arg=-fno-caret-diagnostics
	$(STAGE) "clang-tidy on the examples" clang-tidy-19 --quiet \
		$(filter %.c %.cc,$(PUBLIC_FILES)) -- -Iinclude -Ibuild/tidy/include \
		-Ibuild/tidy/include/paddle -fno-caret-diagnostics

format: linters
	$(BIN)/ruff check --select I --fix --quiet
	$(BIN)/ruff format
	@clang-format-19 -i $(CXX_FILES) $(PUBLIC_FILES)

hooks: linters
	$(BIN)/pre-commit install

# The reference is read from the source, so nothing is compiled.
docs-tools: environment
	$(STAGE) "Tools for the manual" $(BIN)/pip install --quiet --group docs

docs: docs-tools
	$(STAGE) "Manual" $(MKDOCS) build

docs-serve: docs-tools
	$(MKDOCS) serve

docs-pictures: build
	$(NEED) graphviz
	$(STAGE) "Pictures" $(BIN)/python scripts/manual/programs.py

peers: peer-generic
	$(STAGE) "PyTorch on MKL" scripts/conda-env.sh build/peers/mkl \
		python numpy 'pytorch[version=">=2.13",build=cpu_mkl*]'

peer-generic:
	$(STAGE) "PyTorch on a generic BLAS" scripts/conda-env.sh build/peers/generic \
		python pip numpy 'pytorch[version=">=2.13",build=cpu_generic*]'

bench: build peers
	$(STAGE) "JAX" sh -c '$(BIN)/python -m venv build/peers/jax && \
		build/peers/jax/bin/pip install --quiet jax optax'
	@$(CXX) -std=c++20 -O2 -march=native -ffp-contract=fast -pthread benchmarks/peak.cc -o build/peak
	$(BIN)/python benchmarks/compare.py --peer build/peers/mkl/bin/python \
		--peer build/peers/generic/bin/python --jax build/peers/jax/bin/python \
		--record $$(build/peak) $(ARGS)

bench-scaling: build
	$(BIN)/python benchmarks/scaling.py

bench-inference: build peers
	$(BIN)/python benchmarks/inference.py $(ARGS) --record --peer build/peers/mkl/bin/python \
		--peer build/peers/generic/bin/python

ENCODER_PEER := build/peers/encoders
bench-encoders: build
	$(STAGE) "PyTorch and llama.cpp" scripts/conda-env.sh $(ENCODER_PEER) \
		python pip numpy 'pytorch[version=">=2.13",build=cpu_mkl*]' 'llama.cpp[version=">=9222",build=cpu*]'
	$(STAGE) "The other engines" $(ENCODER_PEER)/bin/python -m pip install --quiet \
		transformers onnx onnxruntime openvino nncf ctranslate2 gguf
	@$(CXX) -O2 -shared -fPIC -I$(ENCODER_PEER)/include benchmarks/llama_embed.cc -o build/llama_embed.so \
		-L$(ENCODER_PEER)/lib -lllama -Wl,-rpath,"$(CURDIR)/$(ENCODER_PEER)/lib"
	SAMPAN_DATA="$(SAMPAN_DATA)" $(BIN)/python benchmarks/encoders.py $(ARGS) --record \
		--peer $(ENCODER_PEER)/bin/python --llama "$(CURDIR)/build/llama_embed.so"

FLUID_PEER := build/peers/fluid
bench-fluid: build
	$(STAGE) "Python 3.7" scripts/conda-env.sh $(FLUID_PEER) python=3.7 pip
	$(STAGE) "PaddlePaddle 1.8.5" $(FLUID_PEER)/bin/python -m pip install --quiet \
		paddlepaddle==1.8.5 'protobuf<3.21'
	$(STAGE) "LAC" $(FLUID_PEER)/bin/python -m pip install --quiet --upgrade --no-deps \
		--no-build-isolation --target $(FLUID_PEER)/libraries LAC==2.1.2
	$(BIN)/python benchmarks/fluid_programs.py $(ARGS) --peer $(FLUID_PEER)/bin/python \
		--libraries $(FLUID_PEER)/libraries

bench-serving: build
	SAMPAN_DATA="$(SAMPAN_DATA)" $(BIN)/python benchmarks/serving.py $(ARGS)

bench-classifiers: build
	$(NEED) wordnet-base
	SAMPAN_DATA="$(SAMPAN_DATA)" $(BIN)/python benchmarks/classifiers.py $(ARGS)

bench-csv: build
	$(BIN)/python benchmarks/csv_files.py $(ARGS)

bench-tagger: build
	SAMPAN_DATA="$(SAMPAN_DATA)" $(BIN)/python benchmarks/tagger_and_recommender.py tagger $(ARGS)

bench-recommender: build
	SAMPAN_DATA="$(SAMPAN_DATA)" $(BIN)/python benchmarks/tagger_and_recommender.py recommender $(ARGS)

bench-cluster: build peers
	$(NEED) iproute2 openmpi-bin
	$(BIN)/python benchmarks/cluster.py $(ARGS) --peer build/peers/mkl/bin/python

dist: build
	$(NEED) dpkg-dev file
	$(STAGE) "Packages" scripts/dist.sh

dist-check: dist
	$(NEED) etcd-server graphviz iproute2 openmpi-bin pkgconf
	$(STAGE) "Installed packages" scripts/dist-check.sh

package-check: environment
	$(NEED) git
	$(STAGE) "Package check" scripts/package-check.sh

clean:
	rm -rf .venv build dist
