#include "client/symbols/cache_prune.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/base/text.h"

#define CACHE_SIZE_DEFAULT (UINT64_C(4096) * MIB)
/* A recording that is under way, in this process or another, may still need a file this recent. */
#define IN_USE_SECONDS 3600

struct cached_file {
	char *path;
	uint64_t size;
	time_t used;
};

struct inventory {
	time_t in_use_since;
	uint64_t size;
	VEC(struct cached_file) idle;
};

bool cache_size_limit(uint64_t *limit, struct error *err)
{
	const char *text = getenv("PERFD_CACHE_MAX_SIZE");

	*limit = CACHE_SIZE_DEFAULT;
	return !text || !*text || parse_size(text, limit) ||
	       error_set(err, "PERFD_CACHE_MAX_SIZE: '%s' is not a size such as 500M or 20G", text);
}

void cache_mark_used(const char *path)
{
	utimensat(AT_FDCWD, path, NULL, AT_SYMLINK_NOFOLLOW);
}

static void take_stock_of(struct inventory *stock, const char *path)
{
	struct stat status;

	if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return;

	bool is_idle = status.st_mtime < stock->in_use_since;

	if (is_idle && strstr(text_basename(path), CACHE_PARTIAL_MARK) && unlink(path) == 0)
		return;
	stock->size += (uint64_t)status.st_size;
	if (is_idle)
		vec_push(&stock->idle,
			 (struct cached_file){ xstrdup(path), (uint64_t)status.st_size,
					       status.st_mtime });
}

static void take_stock(struct inventory *stock, const char *directory, const char *part)
{
	AUTO_FREE char *parent = xasprintf("%s/%s", directory, part);
	DIR *opened = opendir(parent);

	if (!opened)
		return;
	for (struct dirent *entry; (entry = readdir(opened));) {
		AUTO_FREE char *path = xasprintf("%s/%s", parent, entry->d_name);

		take_stock_of(stock, path);
	}
	closedir(opened);
}

static int compare_last_use(const void *a, const void *b)
{
	return COMPARE(((const struct cached_file *)a)->used,
		       ((const struct cached_file *)b)->used);
}

void cache_prune(const char *directory, uint64_t limit)
{
	struct inventory stock = { .in_use_since = time(NULL) - IN_USE_SECONDS };

	take_stock(&stock, directory, "build-id");
	take_stock(&stock, directory, "inode");
	take_stock(&stock, directory, "kallsyms");
	vec_sort(&stock.idle, compare_last_use);
	VEC_FOR_EACH (file, &stock.idle) {
		if (stock.size > limit && unlink(file->path) == 0)
			stock.size -= file->size;
		free(file->path);
	}
	vec_deinit(&stock.idle);
}
