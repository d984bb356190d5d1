#include "client/link/transport_programs.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "client/link/transport_child.h"
#include "common/base/arch.h"
#include "common/base/io.h"
#include "common/base/text.h"

#define DAEMON_SIZE_MAX (256 * MIB)

static const char anchor;

static bool in_library(void)
{
	Dl_info self;

	return dladdr(&anchor, &self) && self.dli_fname &&
	       text_after(text_basename(self.dli_fname), "libperfd.");
}

/* The directory of the program or library that holds this code, or NULL. */
static char *own_directory(void)
{
	/* For a program, dladdr() may give no more than argv[0]. */
	char *path = in_library() ? NULL : realpath("/proc/self/exe", NULL);
	Dl_info self;

	if (!path && dladdr(&anchor, &self) && self.dli_fname)
		path = realpath(self.dli_fname, NULL);
	if (path)
		*strrchr(path, '/') = '\0';
	return path;
}

/* Tries each of the NULL-terminated places, which are relative to own_directory(). */
static char *find_nearby(const char *const *places, const char *name)
{
	AUTO_FREE char *directory = own_directory();
	struct stat status;

	for (; directory && *places; places++) {
		AUTO_FREE char *path = xasprintf("%s/%s%s", directory, *places, name);

		if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
			return TAKE(path);
	}
	return NULL;
}

char *find_own_daemon(struct error *err)
{
	static const char *const beside[] = { "", NULL };
	/* A library lies in PREFIX/lib or PREFIX/lib/TRIPLET, or in the build directory. */
	static const char *const in_prefix[] = { "", "../bin/", "../../bin/", NULL };
	char *path = find_nearby(in_library() ? in_prefix : beside, "perfd");

	if (!path)
		path = program_on_path("perfd");
	if (!path)
		error_format(
			err, ENOENT,
			"perfd is neither beside this program nor on PATH: install it, or name "
			"another machine with --device");
	return path;
}

static const char *static_daemon_name(enum arch arch)
{
	switch (arch) {
	case ARCH_ARM64:
		return "perfd-arm64";
	case ARCH_ARM:
		return "perfd-armhf";
	case ARCH_X86_64:
		return "perfd-x86-64";
	default:
		return NULL;
	}
}

static char *find_static_daemon(const char *name)
{
	static const char *const places[] = { "", "../dist/", "../libexec/perfd/",
					      "../../libexec/perfd/", NULL };
	const char *chosen = getenv("PERFD_DEVICE_BINARIES");

	if (!chosen || !*chosen)
		return find_nearby(places, name);

	AUTO_FREE char *path = xasprintf("%s/%s", chosen, name);

	return realpath(path, NULL);
}

static bool host_is_linux_on(enum arch arch)
{
	struct utsname host;

	return arch != ARCH_UNKNOWN && uname(&host) == 0 && text_equal(host.sysname, "Linux") &&
	       arch_from_name(host.machine) == arch;
}

bool device_daemon_init(struct device_daemon *daemon, const char *machine, bool may_be_like_host,
			struct error *err)
{
	enum arch arch = arch_from_name(machine);
	const char *name = static_daemon_name(arch);

	*daemon = (struct device_daemon){ .path = name ? find_static_daemon(name) : NULL };
	if (!daemon->path && may_be_like_host && host_is_linux_on(arch))
		daemon->path = find_own_daemon(NULL);
	if (!daemon->path && !name)
		return error_set(err,
				 "the device's architecture is '%s'; perfd runs on arm64, "
				 "32-bit ARM and x86-64",
				 machine);
	if (!daemon->path)
		return error_code(err, ENOENT,
				  "the device needs the static daemon %s: build it with 'make "
				  "dist-device', or name its directory in $PERFD_DEVICE_BINARIES",
				  name);
	if (!read_file(daemon->path, DAEMON_SIZE_MAX, &daemon->content, err))
		return false;
	snprintf(daemon->name, sizeof daemon->name, COPY_PREFIX "%016" PRIx64,
		 lzma_crc64(daemon->content.data, daemon->content.size, 0));
	return true;
}

void device_daemon_deinit(struct device_daemon *daemon)
{
	free(daemon->path);
	bytes_deinit(&daemon->content);
}
