#include "client/link/transport_programs.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/link/transport_child.h"
#include "common/base/text.h"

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
