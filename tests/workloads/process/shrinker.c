/*
 * Preloaded, it cuts the file $SHRINK_FILE to $SHRINK_TO bytes at the worst moment: in the program
 * $SHRINK_IN, right after the read or mapping of that file whose number is $SHRINK_AFTER.
 */
#include "tests/workloads/workload.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static ssize_t (*real_pread)(int, void *, size_t, off_t);
static void *(*real_mmap)(void *, size_t, int, int, int, off_t);
static int victim = -1;
static struct stat identity;
static atomic_long uses_left;
static off_t size;

static const char *setting(const char *name)
{
	const char *value = getenv(name);

	CHECK(value);
	return value;
}

/* The worker's sandbox would refuse to open it later. */
__attribute__((constructor)) static void open_victim(void)
{
	if (strcmp(program_invocation_short_name, setting("SHRINK_IN")) != 0)
		return;
	real_pread = dlsym(RTLD_NEXT, "pread64");
	victim = open(setting("SHRINK_FILE"), O_WRONLY | O_CLOEXEC);
	CHECK(fstat(victim, &identity) == 0);
	uses_left = strtol(setting("SHRINK_AFTER"), NULL, 10);
	size = strtol(setting("SHRINK_TO"), NULL, 10);
}

static void note_use(int fd)
{
	struct stat status;

	if (victim >= 0 && fd >= 0 && fstat(fd, &status) == 0 && status.st_ino == identity.st_ino &&
	    status.st_dev == identity.st_dev && --uses_left == 0)
		CHECK(ftruncate(victim, size) == 0);
}

#ifdef MAPPINGS
void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	if (!real_mmap)
		real_mmap = dlsym(RTLD_NEXT, "mmap");

	void *mapping = real_mmap(address, length, protection, flags, fd, offset);

	note_use(fd);
	return mapping;
}
#else
ssize_t pread64(int fd, void *data, size_t length, off_t offset)
{
	if (!real_pread)
		real_pread = dlsym(RTLD_NEXT, "pread64");

	ssize_t result = real_pread(fd, data, length, offset);

	note_use(fd);
	return result;
}
#endif
