# A thin front for meson. Each target installs the Debian packages that it lacks.
BUILD ?= build
PYTHON ?= /usr/bin/python3
MESON_OPTIONS ?=
PYTEST_OPTIONS ?= -n 2
BENCH_OPTIONS ?=

export PERFD_BUILD = $(abspath $(BUILD))
export PYTHONDONTWRITEBYTECODE = 1

.PHONY: all configure demo test test-programs test-sanitized lint format bench clean

all: configure
	@ninja -C $(BUILD)

configure:
	@.ci/install build
	@test -f $(BUILD)/build.ninja || meson setup $(MESON_OPTIONS) $(BUILD)

demo: all
	$(BUILD)/perfc record -o perf.data -- $(PYTHON) tests/workloads/interp.py 2
	$(BUILD)/perfc report -i perf.data --sort dso,symbol --percent-limit 1

test-programs: all
	@ninja -C $(BUILD) test-programs

test: test-programs
	@.ci/install test
	@$(PYTHON) -m pytest $(PYTEST_OPTIONS) tests/unit tests/system

test-sanitized:
	@$(MAKE) --no-print-directory test BUILD=$(BUILD)-sanitized \
		MESON_OPTIONS='-Db_sanitize=address,undefined -Doptimization=1 -Dwerror=true'

lint: all
	@.ci/install lint
	@.ci/lint $(FILES)

format:
	@.ci/install lint
	@git ls-files -co --exclude-standard '*.c' '*.h' '*.cc' | xargs clang-format -i

bench: test-programs
	@.ci/install test
	@$(PYTHON) -m tests.bench $(BENCH_OPTIONS)

clean:
	rm -rf $(BUILD) $(BUILD)-*

include tests/device/targets.mk init/targets.mk
