# What is delivered: static daemons for devices, and a Debian package.
DEVICE_ARCHITECTURES ?= arm64 armhf x86-64

.PHONY: dist-device

dist-device:
	@.ci/install build cross
	@for name in $(DEVICE_ARCHITECTURES); do \
		init/packaging/build-static $$name build-cross dist/perfd-$$name || exit; \
	done
