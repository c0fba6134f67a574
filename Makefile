# Shortcuts for CMake. Each target but `all` and `install` first installs the Debian packages
# that it lacks. docs/install.md lists the variables.

DEMO_PACKAGES  = gcc g++ libc6-dev cmake pkg-config libhwloc-dev
BUILD_PACKAGES = $(DEMO_PACKAGES) libucx-dev libpmix-dev libdw-dev
TEST_PACKAGES  = $(BUILD_PACKAGES) libcmocka-dev openmpi-bin iproute2 nftables git python3 \
                 python3-matplotlib
BENCH_PACKAGES = $(BUILD_PACKAGES) openmpi-bin libopenmpi-dev iproute2 python3 python3-matplotlib
LINT_PACKAGES  = $(TEST_PACKAGES) clang-format clang-tidy libomp-dev python3-venv
DEB_PACKAGES   = $(BUILD_PACKAGES) dpkg-dev file
CI_PACKAGES    = $(LINT_PACKAGES) $(DEB_PACKAGES) libopenmpi-dev clang libclang-rt-dev ninja-build

BUILD ?= build
JOBS  ?= $(shell nproc)

CONFIGURE = cmake -S . -B $(BUILD) $(if $(PREFIX),-DCMAKE_INSTALL_PREFIX="$(PREFIX)") $(CMAKE_FLAGS)
COMPILE   = cmake --build $(BUILD) --parallel $(JOBS)
MAKEFLAGS += --no-print-directory

.PHONY: all install demo test deb lint ci-packages clean
.NOTPARALLEL:

all:
	$(CONFIGURE)
	$(COMPILE)

install: all
	cmake --install $(BUILD)

demo:
	@scripts/need-packages $(DEMO_PACKAGES)
	$(CONFIGURE)
	$(COMPILE)
	examples/sdma/run.sh

test:
	@scripts/need-packages $(TEST_PACKAGES)
	$(CONFIGURE)
	$(COMPILE)
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error $(CTEST_FLAGS)

deb:
	@scripts/need-packages $(DEB_PACKAGES)
	$(MAKE) all BUILD=$(BUILD)-deb PREFIX=/opt/isomem \
	    CMAKE_FLAGS="-DISOMEM_TESTS=OFF -DISOMEM_EXAMPLES=OFF $(CMAKE_FLAGS)"
	cd $(BUILD)-deb && cpack

lint:
	@scripts/need-packages $(LINT_PACKAGES)
	$(CONFIGURE)
	scripts/lint $(BUILD) $(FILES)

ci-packages:
	@scripts/need-packages $(CI_PACKAGES)

clean:
	rm -rf $(BUILD)
