#include "daemon/worker/jit/growing_file.h"

#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/hash.h"
#include "common/base/io.h"

#define STEP (256 * KIB)
#define TAIL_SIZE 256
/* A sparse file could keep a reader busy for ever. */
#define BACKLOG_MAX (1024 * (uint64_t)MIB)

void growing_file_reset(struct growing_file *file, int fd)
{
	close_fd(&file->fd);
	*file = (struct growing_file){ .fd = fd, .is_jitdump = file->is_jitdump };
}

static uint64_t hash_tail(const struct growing_file *file)
{
	uint8_t tail[TAIL_SIZE];
	size_t size = (size_t)MIN(file->offset, sizeof tail);
	ssize_t got = pread_full(file->fd, tail, size, file->offset - size);

	return hash_bytes(tail, (size_t)MAX(got, 0));
}

static bool parse_step(struct growing_file *file, announcements *found)
{
	AUTO(bytes_deinit) struct bytes piece = { 0 };
	size_t size = (size_t)MIN(file->size - file->offset, STEP);
	ssize_t got = pread_full(file->fd, bytes_extend(&piece, size), size, file->offset);
	uint64_t done;

	piece.size = (size_t)MAX(got, 0);
	done = file->is_jitdump ? jitdump_parse(&file->dump, bytes_cursor(&piece), found) :
				  perf_map_parse(&piece, found);
	file->offset += done;
	if (!file->is_jitdump)
		file->tail_hash = hash_tail(file);
	return done > 0 && size == STEP;
}

bool growing_file_read(struct growing_file *file, announcements *found)
{
	struct stat status;
	uint64_t modified, size;
	bool more;

	if (file->fd < 0 || fstat(file->fd, &status) < 0)
		return false;
	size = (uint64_t)status.st_size;
	modified =
		(uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
	/* A JVM writes its whole map again each time that it is asked. */
	if (size < file->size || (modified != file->modified_ns && !file->is_jitdump &&
				  file->offset && hash_tail(file) != file->tail_hash))
		growing_file_reset(file, take_fd(&file->fd));
	file->size = size;
	file->modified_ns = modified;
	more = file->offset < size && size - file->offset <= BACKLOG_MAX && parse_step(file, found);
	if (!more && status.st_nlink == 0 && !file->is_jitdump)
		growing_file_reset(file, -1);
	return more;
}
