# Shortcuts for CMake. Each target but `all`, `install` and `test-gpu` first installs the Debian
# packages that it lacks. docs/install.md lists the variables.

DEMO_PACKAGES  = gcc g++ libc6-dev cmake pkg-config libhwloc-dev libdw-dev
BUILD_PACKAGES = $(DEMO_PACKAGES) libucx-dev libpmix-dev doxygen
TEST_PACKAGES  = $(BUILD_PACKAGES) libcmocka-dev openmpi-bin libopenmpi-dev iproute2 nftables git \
                 mpich libmpich-dev gdb python3 python3-matplotlib
BENCH_PACKAGES = $(BUILD_PACKAGES) openmpi-bin libopenmpi-dev mpich libmpich-dev iproute2 python3 \
                 python3-matplotlib python3-venv
LINT_PACKAGES  = $(TEST_PACKAGES) clang-format clang-tidy libomp-dev python3-venv python3-dev
PYTHON_PACKAGES = $(BUILD_PACKAGES) ninja-build openmpi-bin iproute2 python3-venv python3-dev
DEB_PACKAGES   = $(BUILD_PACKAGES) dpkg-dev
RDMA_PACKAGES  = $(TEST_PACKAGES) qemu-system-x86 busybox-static cpio kmod ibverbs-providers
GVISOR_PACKAGES = $(TEST_PACKAGES) runsc
ARM_PACKAGES   = cmake g++-aarch64-linux-gnu qemu-user-binfmt
SLURM_PACKAGES = $(TEST_PACKAGES) slurmctld slurmd slurm-client slurm-wlm-plugins munge
CI_PACKAGES    = $(LINT_PACKAGES) $(DEB_PACKAGES) clang libclang-rt-dev ninja-build

BUILD ?= build
MODES ?= node network crowd
JOBS  ?= $(shell nproc)

CONFIGURE = cmake -S . -B $(BUILD) $(if $(PREFIX),-DCMAKE_INSTALL_PREFIX="$(PREFIX)") $(CMAKE_FLAGS)
COMPILE   = cmake --build $(BUILD) --parallel $(JOBS)
MAKEFLAGS += --no-print-directory

.PHONY: all install demo test test-aarch64 test-emulated test-gpu test-gvisor test-python test-rdma test-slurm \
        test-old-torch test-frameworks test-wheel bench bench-endpoints deb wheel lint ci-packages clean
.NOTPARALLEL:

all:
	$(CONFIGURE)
	$(COMPILE) $(if $(TARGETS),--target $(TARGETS))

install: all
	cmake --install $(BUILD)

demo:
	@scripts/need-packages $(DEMO_PACKAGES)
	$(CONFIGURE)
	$(COMPILE) --target sdma oshcc oshcxx oshrun oshinfo
	examples/sdma/run.sh

test:
	@scripts/need-packages $(TEST_PACKAGES)
	$(CONFIGURE)
	$(COMPILE)
	ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

test-aarch64:
	@scripts/need-packages $(ARM_PACKAGES)
	scripts/test-aarch64 $(BUILD)-aarch64 $(CTEST_FLAGS)

test-python:
	@scripts/need-packages $(PYTHON_PACKAGES)
	scripts/test-python $(BUILD)-python $(PYTEST_FLAGS)

test-old-torch:
	@scripts/need-packages $(PYTHON_PACKAGES)
	TORCH=$(or $(TORCH),2.11.0) PACKAGES='numpy<2.4' \
	    scripts/test-python $(BUILD)-python-old $(PYTEST_FLAGS)

test-frameworks:
	@scripts/need-packages $(PYTHON_PACKAGES)
	PACKAGES='transformers==5.27.1 accelerate==1.16.0 lightning==2.6.6 deepspeed==0.20.4' \
	    scripts/test-python $(BUILD)-python-frameworks -k frameworks $(PYTEST_FLAGS)

test-rdma:
	@scripts/need-packages $(RDMA_PACKAGES)
	$(CONFIGURE)
	$(COMPILE) --target rdma_tests
	GUEST_S=1800 scripts/guest ctest --test-dir $(BUILD)/tests/rdma --output-on-failure \
	    --no-tests=error -E emulated $(CTEST_FLAGS)

# Status 77 is a skip, whose reason is printed.
test-slurm:
	@scripts/need-packages $(SLURM_PACKAGES)
	$(CONFIGURE)
	$(COMPILE) --target slurm_jobs
	TEST_FILTER='$(or $(CASES),*)' tests/slurm/cluster $(BUILD)/tests/bin/slurm_jobs || [ $$? = 77 ]

test-gvisor:
	@scripts/need-packages $(GVISOR_PACKAGES)
	$(CONFIGURE)
	$(COMPILE)
	scripts/test-gvisor $(BUILD) $(CTEST_FLAGS) || [ $$? = 77 ]

test-emulated:
	@scripts/need-packages $(TEST_PACKAGES) clang
	$(CONFIGURE)
	$(COMPILE) --target emulated_programs
	ctest --test-dir $(BUILD)/tests/cuda/emulated -C long --parallel $(JOBS) --output-on-failure \
	    --no-tests=error $(CTEST_FLAGS)

# Installs nothing: a compiler, CMake and CUDA are enough.
test-gpu:
	JOBS=$(JOBS) scripts/test-gpu $(BUILD) $(STAGES) -- $(CMAKE_FLAGS)

# Status 3 is a missed target, which is printed, and is no reason to stop.
bench:
	@scripts/need-packages $(BENCH_PACKAGES)
	$(CONFIGURE)
	$(COMPILE) --target isomem oshcc oshrun
	@for mode in $(MODES); do \
	    echo "Measuring: $$mode"; \
	    [ $$mode = crowd ] || bench/versus $(BUILD) $$mode --markdown $(BUILD)/$$mode.md \
	        --plot $(BUILD)/$$mode.svg $(BENCH_FLAGS) || [ $$? = 3 ] || exit 1; \
	    bench/versus-mpi $(BUILD) $$mode --markdown $(BUILD)/mpi-$$mode.md \
	        $(BENCH_FLAGS) || [ $$? = 3 ] || exit 1; \
	done
	bench/versus-habits $(BUILD) --markdown $(BUILD)/habits.md $(BENCH_FLAGS) || [ $$? = 3 ]
	$(MAKE) bench-endpoints

bench-endpoints:
	@scripts/need-packages $(PYTHON_PACKAGES) python3-matplotlib
	python3 -m venv $(BUILD)-endpoints
	$(BUILD)-endpoints/bin/pip install --quiet torch==2.16.0 numpy .
	$(BUILD)-endpoints/bin/pip install --quiet --no-deps nixl==1.5.2 nixl-cu13==1.5.2 \
	    mooncake-transfer-engine-non-cuda==0.3.13.post1
	@mkdir -p $(BUILD); for mode in $(filter-out crowd,$(MODES)); do \
	    bench/versus-endpoints $(BUILD)-endpoints/bin/python $$mode \
	        --markdown $(BUILD)/endpoints-$$mode.md $(BENCH_FLAGS) || [ $$? = 3 ] || exit 1; \
	done

deb:
	@scripts/need-packages $(DEB_PACKAGES)
	$(MAKE) all BUILD=$(BUILD)-deb PREFIX=/opt/isomem \
	    CMAKE_FLAGS="-DISOMEM_TESTS=OFF -DISOMEM_EXAMPLES=OFF $(CMAKE_FLAGS)"
	cd $(BUILD)-deb && cpack

wheel:
	@scripts/need-packages $(PYTHON_PACKAGES)
	scripts/wheel $(BUILD)-wheel

test-wheel: wheel
	tests/package/package.sh wheel $(abspath $(BUILD)-wheel) lib

lint:
	@scripts/need-packages $(LINT_PACKAGES)
	$(CONFIGURE) -DISOMEM_PYTHON=ON
	scripts/lint $(BUILD) $(FILES)

ci-packages:
	@scripts/need-packages $(CI_PACKAGES)

clean:
	rm -rf $(BUILD)
