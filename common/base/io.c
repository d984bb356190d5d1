#include "common/base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NO_OFFSET UINT64_MAX

void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(take_fd(fd));
	errno = saved;
}

static ssize_t read_at(int fd, uint8_t *buffer, size_t size, uint64_t offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t n = offset == NO_OFFSET ?
				    read(fd, buffer + done, size - done) :
				    pread(fd, buffer + done, size - done, (off_t)(offset + done));

		if (n == 0)
			break;
		if (n > 0)
			done += (size_t)n;
		else if (errno != EINTR)
			return -1;
	}
	return (ssize_t)done;
}

static bool write_at(int fd, const uint8_t *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = offset == NO_OFFSET ?
				    write(fd, data + done, size - done) :
				    pwrite(fd, data + done, size - done, (off_t)(offset + done));

		if (n >= 0)
			done += (size_t)n;
		else if (errno != EINTR)
			return false;
	}
	return true;
}

ssize_t read_full(int fd, void *buffer, size_t size)
{
	return read_at(fd, buffer, size, NO_OFFSET);
}

ssize_t pread_full(int fd, void *buffer, size_t size, uint64_t offset)
{
	return offset > INT64_MAX ? 0 : read_at(fd, buffer, size, offset);
}

bool write_full(int fd, const void *data, size_t size)
{
	return write_at(fd, data, size, NO_OFFSET);
}

bool pwrite_full(int fd, const void *data, size_t size, uint64_t offset)
{
	return write_at(fd, data, size, offset);
}

static bool is_known_to_exceed(int fd, size_t limit)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || (uint64_t)status.st_size <= limit)
		return false;

	off_t left = status.st_size - lseek(fd, 0, SEEK_CUR);

	return left > 0 && (uint64_t)left > limit;
}

bool read_to_end(int fd, size_t limit, struct bytes *out)
{
	size_t start = out->size;

	if (is_known_to_exceed(fd, limit)) {
		errno = EFBIG;
		return false;
	}
	for (size_t chunk = 4 * KIB;; chunk = MIN(chunk * 2, MIB)) {
		ssize_t n = read_full(fd, bytes_extend(out, chunk), chunk);

		out->size -= chunk - (size_t)MAX(n, 0);
		if (n < 0)
			return false;
		if (out->size - start > limit) {
			errno = EFBIG;
			return false;
		}
		if ((size_t)n < chunk)
			return true;
	}
}

bool copy_to_end(int from, int to)
{
	AUTO_FREE uint8_t *buffer = xmalloc(MIB);
	ssize_t size;

	while ((size = read_full(from, buffer, MIB)) > 0) {
		if (!write_full(to, buffer, (size_t)size))
			return false;
	}
	return size == 0;
}

bool read_file(const char *path, size_t limit, struct bytes *out, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0 && read_to_end(fd, limit, out))
		return true;
	if (errno == EFBIG)
		return error_code(err, EFBIG, "%s is larger than %zu bytes", path, limit);
	return error_errno(err, "cannot read %s", path);
}

bool set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags >= 0 && fcntl(fd, F_SETFL, flags | O_NONBLOCK) == 0;
}
