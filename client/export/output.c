#include "client/export/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/io.h"
#include "common/base/text.h"

/* Beside the file that a link points at, with the permissions of what it replaces. */
static int open_replacement(struct output *output, const struct stat *earlier)
{
	char *resolved = earlier ? realpath(output->name, NULL) : NULL;

	output->final_path = resolved ? resolved : xstrdup(output->name);

	const char *base = text_basename(output->final_path);
	AUTO_FREE char *path =
		xasprintf("%.*s.perfc-%ld-%x", (int)(base - output->final_path), output->final_path,
			  (long)getpid(), (unsigned)monotonic_ns());
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd < 0)
		return fd;
	if (earlier)
		fchmod(fd, earlier->st_mode & 0777);
	output->temporary_path = TAKE(path);
	return fd;
}

static int open_path(struct output *output)
{
	struct stat earlier;

	if (stat(output->name, &earlier) != 0)
		return open_replacement(output, NULL);
	if (S_ISREG(earlier.st_mode) && !text_after(output->name, "/dev/")) {
		int fd = access(output->name, W_OK) == 0 ? open_replacement(output, &earlier) : -1;

		/* A file may be writable in a directory that is not. */
		if (fd >= 0 || errno != EACCES)
			return fd;
	}
	return open(output->name, O_WRONLY | O_TRUNC | O_CLOEXEC);
}

bool output_open(struct output *output, const char *path, struct error *err)
{
	bool standard = !path || text_equal(path, "-");

	*output = (struct output){ .name = xstrdup(standard ? "standard output" : path) };
	output->fd = standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open_path(output);
	output->open = output->fd >= 0;
	if (output->open)
		return true;
	error_format_errno(err, "cannot write %s", output->name);
	output_deinit(output);
	return false;
}

void output_deinit(struct output *output)
{
	if (output->open)
		close(output->fd);
	if (output->temporary_path)
		unlink(output->temporary_path);
	free(output->temporary_path);
	free(output->final_path);
	free(output->name);
	bytes_deinit(&output->buffer);
	*output = (struct output){ 0 };
}

bool output_flush(struct output *output)
{
	if (!output->write_error &&
	    !write_full(output->fd, output->buffer.data, output->buffer.size))
		output->write_error = errno;
	output->buffer.size = 0;
	return !output->write_error;
}

bool output_finish(struct output *output, struct error *err)
{
	output_flush(output);
	output->open = false;
	if (close(output->fd) != 0 && !output->write_error)
		output->write_error = errno;
	if (!output->write_error && output->temporary_path) {
		if (rename(output->temporary_path, output->final_path) == 0)
			free(TAKE(output->temporary_path));
		else
			output->write_error = errno;
	}
	errno = output->write_error;
	return !errno || error_errno(err, "cannot write %s", output->name);
}
