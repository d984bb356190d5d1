/* Descriptors and whole reads and writes. On failure errno is set; EINTR is retried. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/base/bytes.h"
#include "common/base/error.h"

/* Closes *fd unless it is negative, sets it to -1, and keeps errno. */
void close_fd(int *fd);

#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* These return less than `size` only at the end of the file, and -1 on error. */
ssize_t read_full(int fd, void *buffer, size_t size);
ssize_t pread_full(int fd, void *buffer, size_t size, uint64_t offset);

bool write_full(int fd, const void *data, size_t size);
bool pwrite_full(int fd, const void *data, size_t size, uint64_t offset);

/* Appends the rest of a descriptor; fails with EFBIG past `limit` bytes. */
bool read_to_end(int fd, size_t limit, struct bytes *out);
/* Copies the rest of one descriptor to another. */
bool copy_to_end(int from, int to);
bool read_file(const char *path, size_t limit, struct bytes *out, struct error *err);

bool set_nonblocking(int fd);
