#include "client/perfdata/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/perfdata/input.h"
#include "common/base/io.h"
#include "common/base/text.h"

/* As with Linux perf: a profile holds kernel addresses, and may hold stack memory. */
#define PRIVATE_MODE 0600

static bool cannot_write(const struct destination *to, struct error *err)
{
	return error_errno(err, "cannot write %s", to->name);
}

static bool use_as_stream(struct destination *to, struct error *err)
{
	to->stream = take_fd(&to->fd);
	if (isatty(to->stream))
		return error_set(err, "%s is a terminal; name a file with -o", to->name);
	to->fd = temporary_file(err);
	return to->fd >= 0;
}

/* Beside the file that links lead to, so that the rename keeps them. */
static bool open_replacement(struct destination *to, const char *path, mode_t mode,
			     struct error *err)
{
	close_fd(&to->fd);
	if (!(to->final = realpath(path, NULL)))
		return cannot_write(to, err);

	AUTO_FREE char *name = xasprintf("%.*s.perfc-XXXXXX",
					 (int)(text_basename(to->final) - to->final), to->final);

	if ((to->fd = mkstemp(name)) < 0)
		return error_errno(err, "cannot make a file beside %s", to->name);
	to->unwanted = TAKE(name);
	return (fcntl(to->fd, F_SETFD, FD_CLOEXEC) == 0 && fchmod(to->fd, mode & 0777) == 0) ||
	       cannot_write(to, err);
}

bool destination_open(struct destination *to, const char *path, enum perfdata_replace replace,
		      struct error *err)
{
	bool is_stdout = text_equal(path, "-");
	struct stat status;

	*to = (struct destination){ .name = xstrdup(is_stdout ? "standard output" : path),
				    .stream = -1 };
	to->fd = is_stdout ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3) :
			     open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	if (to->fd < 0 && errno == ENOENT) {
		to->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_MODE);
		if (to->fd < 0)
			return cannot_write(to, err);
		to->unwanted = realpath(path, NULL);
		to->final =
			replace == REPLACE_AT_FINISH && to->unwanted ? xstrdup(to->unwanted) : NULL;
		return true;
	}
	if (to->fd < 0 || fstat(to->fd, &status) < 0)
		return cannot_write(to, err);
	if (is_stdout || !S_ISREG(status.st_mode))
		return use_as_stream(to, err);
	return replace == REPLACE_AT_START || open_replacement(to, path, status.st_mode, err);
}

bool destination_start(struct destination *to, struct error *err)
{
	if (ftruncate(to->fd, 0) < 0)
		return cannot_write(to, err);
	if (!to->final)
		free(TAKE(to->unwanted));
	return true;
}

bool destination_finish(struct destination *to, struct error *err)
{
	/* A network file system may report a full disk only at the close. */
	if ((to->stream >= 0 && !copy_to_end(to->fd, to->stream)) || close(take_fd(&to->fd)) < 0 ||
	    (to->final && rename(to->unwanted, to->final) < 0))
		return cannot_write(to, err);
	close_fd(&to->stream);
	free(TAKE(to->unwanted));
	return true;
}

void destination_close(struct destination *to)
{
	if (to->unwanted)
		unlink(to->unwanted);
	close_fd(&to->fd);
	close_fd(&to->stream);
	free(to->name);
	free(to->unwanted);
	free(to->final);
}
