#include "daemon/worker/file_table.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "common/base/clock.h"
#include "common/base/io.h"
#include "daemon/worker/task_state.h"

/* A segment is shorter than this, and marks as used each file that it states. */
#define UNUSED_AFTER_NS (60 * NS_PER_SECOND)
/* A client on a slow link may come for a file long after its process has gone. */
#define FORGET_AFTER_NS (600 * NS_PER_SECOND)
#define UNMAPPED_IMAGES_MEMORY_MAX (6 * MIB)

enum { UNMAPPED_FILES_MAX = 1024, EARLY_OPENS_MAX = 256, OPEN_ATTEMPTS_MAX = 3 };

#define DELETED " (deleted)"

static uint64_t bucket_key(const struct code_file *file)
{
	return hash_pair(file->inode, hash_bytes(file->path, strlen(file->path)));
}

static void index_file(struct file_table *table, struct code_file *file)
{
	file->next_in_bucket = map_put(&table->buckets, bucket_key(file), file);
	file->indexed = true;
}

/* Its mappings keep it, but new ones get an entry of their own. */
static void unindex_file(struct file_table *table, struct code_file *file)
{
	if (!file->indexed)
		return;

	struct code_file *first = map_remove(&table->buckets, bucket_key(file)), **link = &first;

	while (*link != file)
		link = &(*link)->next_in_bucket;
	*link = file->next_in_bucket;
	file->indexed = false;
	if (first)
		map_put(&table->buckets, bucket_key(file), first);
}

static void close_file(struct file_table *table, struct code_file *file)
{
	table->descriptors -= file->identity.source.fd >= 0;
	close_fd(&file->identity.source.fd);
}

static void unload_image(struct code_file *file)
{
	if (file->code.image)
		unwind_image_free(TAKE(file->code.image));
}

static void free_file(struct file_table *table, struct code_file *file)
{
	close_file(table, file);
	unload_image(file);
	file_identity_deinit(&file->identity);
	free(file->path);
	free(file);
}

void file_table_deinit(struct file_table *table)
{
	MAP_FOR_EACH (slot, &table->by_id)
		free_file(table, slot->value);
	map_deinit(&table->by_id);
	map_deinit(&table->buckets);
}

static struct code_file *add_file(struct file_table *table, const struct code_file *model)
{
	struct code_file *file = xmemdup(model, sizeof *model);

	file->code = (struct code){ .object = { .references = 1 }, .file = file };
	file->id = ++table->last_id;
	file->path = xstrdup(model->path);
	file->identity.source.fd = -1;
	file->identified = file->kind != PERFD__FILE__KIND__KIND_ELF &&
			   file->kind != PERFD__FILE__KIND__KIND_VDSO;
	file->used_at = table->now;
	map_put(&table->by_id, file->id, file);
	return file;
}

struct code_file *file_table_add_plain(struct file_table *table, Perfd__File__Kind kind,
				       const char *path)
{
	return add_file(table, &(struct code_file){ .kind = kind, .path = (char *)path });
}

static Perfd__File__Kind classify(const char *path, uint64_t inode)
{
	if (text_equal(path, "[vdso]"))
		return PERFD__FILE__KIND__KIND_VDSO;
	if (!inode || path[0] != '/' || text_after(path, "//") || text_after(path, "/SYSV") ||
	    text_equal(path, "/dev/zero") || text_after(path, "/dev/ashmem") ||
	    text_equal(path, "/anon_hugepage"))
		return PERFD__FILE__KIND__KIND_ANONYMOUS;
	return PERFD__FILE__KIND__KIND_ELF;
}

/* One zip file holds several libraries, which only the offset of a mapping tells apart. */
static bool covers_offset(const struct code_file *file, uint64_t offset)
{
	const struct elf_source *source = &file->identity.source;

	if (!file->identified)
		return file->kind == PERFD__FILE__KIND__KIND_VDSO ||
		       offset == file->origin.file_offset;
	return !file->identity.entry_name || offset - source->offset < source->size;
}

/* An inode can be rewritten in place, and its number reused once it is deleted. */
static bool is_current(const struct code_file *file, uint64_t inode_generation)
{
	if (file->kind != PERFD__FILE__KIND__KIND_ELF)
		return true;
	if (file->identity.source.fd >= 0)
		return file_is_unchanged(&file->identity, file->identity.source.fd);
	return file->code.object.references && (!inode_generation || !file->inode_generation ||
						inode_generation == file->inode_generation);
}

static struct code_file *find_file(struct file_table *table, const struct code_file *wanted)
{
	struct code_file *file = map_get(&table->buckets, bucket_key(wanted));

	while (file && (file->device != wanted->device || file->inode != wanted->inode ||
			!text_equal(file->path, wanted->path) ||
			!covers_offset(file, wanted->origin.file_offset)))
		file = file->next_in_bucket;
	if (!file || is_current(file, wanted->inode_generation))
		return file;
	unindex_file(table, file);
	return NULL;
}

struct code_file *file_table_acquire(struct file_table *table, uint32_t pid,
				     const struct mmap_record *mapping)
{
	AUTO_FREE char *path = xstrdup(mapping->path);

	if (text_ends_with(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';

	struct code_file wanted = {
		.kind = classify(path, mapping->inode),
		.path = path,
		.origin = { pid, mapping->start, mapping->size, mapping->file_offset },
	};

	if (wanted.kind == PERFD__FILE__KIND__KIND_ELF) {
		wanted.device = makedev(mapping->major, mapping->minor);
		wanted.inode = mapping->inode;
		wanted.inode_generation = mapping->inode_generation;
	} else if (wanted.kind == PERFD__FILE__KIND__KIND_VDSO) {
		wanted.inode = mapping->start > UINT32_MAX; /* There is one for each word size. */
	}

	struct code_file *file = find_file(table, &wanted);

	if (!file) {
		file = add_file(table, &wanted);
		index_file(table, file);
		return file;
	}
	mapped_object_ref(&file->code.object);
	file->origin = wanted.origin;
	file->tried_early = false;
	file->used_at = table->now;
	return file;
}

struct mapping file_mapping(struct code_file *file, const struct mmap_record *mapping)
{
	bool is_anonymous = file->kind == PERFD__FILE__KIND__KIND_ANONYMOUS;

	return (struct mapping){
		.start = mapping->start,
		.end = mapping->start + mapping->size,
		.file_offset = is_anonymous ? mapping->start :
					      mapping->file_offset - file->identity.source.offset,
		.object = &file->code.object,
	};
}

/* A deleted file may be out of reach once it is closed, so those go last. */
static bool is_better_to_close(const struct code_file *file, const struct code_file *than)
{
	struct stat status;

	return (!than || file->used_at < than->used_at) &&
	       fstat(file->identity.source.fd, &status) == 0 && status.st_nlink > 0;
}

static void adopt_descriptor(struct file_table *table, struct code_file *file, int fd)
{
	struct code_file *victim = NULL, *any = NULL;

	if (fd >= 0 && table->descriptors >= table->descriptors_max) {
		MAP_FOR_EACH (slot, &table->by_id) {
			struct code_file *other = slot->value;

			if (other->identity.source.fd < 0 || other->readers)
				continue;
			if (!any || other->id < any->id)
				any = other;
			if (is_better_to_close(other, victim))
				victim = other;
		}
	}
	if (any)
		close_file(table, victim ? victim : any);
	file->identity.source.fd = fd;
	table->descriptors += fd >= 0;
}

/* Mappings that were made before the file proved to be an archive have the archive's offsets. */
static void rebase_mappings(struct file_table *table, struct code_file *file)
{
	MAP_FOR_EACH (slot, &table->processes->processes) {
		struct address_space *space = &((struct process *)slot->value)->space;

		for (size_t i = 0; i < space->mappings.count; i++) {
			struct mapping mapping = space->mappings.items[i];

			mapping.file_offset -= file->identity.source.offset;
			if (mapping.object == &file->code.object)
				address_space_add(space, mapping);
		}
	}
}

struct open_job {
	struct job job;
	struct file_table *table;
	struct code_file *file;
	struct file_origin origin;
	bool is_early;
	struct file_identity identity;
};

static void run_open(struct job *job)
{
	struct open_job *open = CONTAINER_OF(job, struct open_job, job);

	file_identify(open->table->monitor, open->file, open->origin, &open->identity);
}

static void settle_identity(struct file_table *table, struct code_file *file,
			    struct file_identity *identity)
{
	int fd = take_fd(&identity->source.fd);

	file->identity = *identity;
	file->identified = true;
	adopt_descriptor(table, file, fd);
	if (identity->entry_name)
		rebase_mappings(table, file);
	if (identity->is_not_elf && text_after(file->path, "/memfd:"))
		file->kind = PERFD__FILE__KIND__KIND_ANONYMOUS;
	else if (!identity->elf && !identity->is_not_elf)
		unindex_file(table, file);
}

static void start_open(struct file_table *table, struct code_file *file, bool is_early);

static void note_user(struct file_table *table, struct code_file *file, uint32_t pid,
		      const struct mapping *mapping)
{
	file->origin.pid = pid;
	file->origin.start = mapping->start;
	file->origin.size = mapping->end - mapping->start;
	file->used_at = table->now;
}

/* The process that asked may be gone, while another, in the same container, lives on. */
static bool find_other_origin(struct file_table *table, struct code_file *file, uint32_t failed_pid)
{
	MAP_FOR_EACH (slot, &table->processes->threads) {
		struct thread *thread = slot->value;
		const struct process *process = thread->process;

		if (thread != process->threads || process->pid == failed_pid ||
		    thread_state(thread)->has_exited)
			continue;
		VEC_FOR_EACH (mapping, &process->space.mappings) {
			if (mapping->object == &file->code.object) {
				note_user(table, file, process->pid, mapping);
				return true;
			}
		}
	}
	return false;
}

static void finish_open(struct job *job)
{
	AUTO_FREE struct open_job *open = CONTAINER_OF(job, struct open_job, job);
	struct code_file *file = open->file;

	file->opening = false;
	open->table->early_opens -= open->is_early;
	bool failed = !open->identity.elf && !open->identity.is_not_elf;
	bool tries_again = failed && !open->is_early && ++file->failures < OPEN_ATTEMPTS_MAX &&
			   find_other_origin(open->table, file, open->origin.pid);

	/* After an early failure, the process of the first sample gets its try. */
	if (tries_again || (failed && open->is_early))
		file_identity_deinit(&open->identity);
	else
		settle_identity(open->table, file, &open->identity);
	if (tries_again)
		start_open(open->table, file, false);
	mapped_object_unref(&file->code.object);
}

static void start_open(struct file_table *table, struct code_file *file, bool is_early)
{
	struct open_job open = { { run_open, finish_open }, table, file, file->origin, is_early,
				 { .source = { .fd = -1 } } };

	mapped_object_ref(&file->code.object);
	file->opening = true;
	table->early_opens += is_early;
	job_queue_submit(table->opener, xmemdup(&open, sizeof open));
}

void file_table_open_early(struct file_table *table, struct code_file *file)
{
	if (file->identified || file->opening || file->tried_early ||
	    table->early_opens >= EARLY_OPENS_MAX)
		return;
	file->tried_early = true;
	start_open(table, file, true);
}

bool file_table_identify(struct file_table *table, uint32_t pid, const struct mapping *mapping)
{
	struct code_file *file = mapping_code(mapping)->file;

	note_user(table, file, pid, mapping);
	if (!file->identified && !file->opening)
		start_open(table, file, false);
	return file->identified;
}

struct file_reader file_table_lend(struct file_table *table, struct code_file *file)
{
	mapped_object_ref(&file->code.object);
	file->readers++;
	file->used_at = table->now;
	return (struct file_reader){ file, file->origin, file->identity.source };
}

void file_table_take_back(struct file_table *table, struct file_reader *reader)
{
	struct code_file *file = reader->file->code.file;

	if (reader->reopened && file->identity.source.fd < 0)
		adopt_descriptor(table, file, reader->source.fd);
	else if (reader->reopened)
		close_fd(&reader->source.fd);
	file->readers--;
	mapped_object_unref(&file->code.object);
}

struct load_job {
	struct job job;
	struct file_table *table;
	struct file_reader reader;
	struct unwind_image *image;
};

static void run_load(struct job *job)
{
	struct load_job *load = CONTAINER_OF(job, struct load_job, job);
	struct file_reader *reader = &load->reader;
	struct error err;

	if (file_reader_open(reader, load->table->monitor, &err))
		load->image = unwind_image_load(reader->file->identity.elf, &reader->source);
}

static void finish_load(struct job *job)
{
	AUTO_FREE struct load_job *load = CONTAINER_OF(job, struct load_job, job);
	struct code_file *file = load->reader.file->code.file;

	file->loading = false;
	file->code.image = load->image;
	file->image_failed = !load->image;
	if (file->image_failed)
		unindex_file(load->table, file);
	file_table_take_back(load->table, &load->reader);
}

enum unwind_code file_table_find_image(struct file_table *table, uint32_t pid,
				       const struct mapping *mapping, struct unwind_image **image)
{
	const struct code *code = mapping_code(mapping);
	struct code_file *file = code->file;

	if (!file_table_identify(table, pid, mapping))
		return UNWIND_CODE_PENDING;
	if ((*image = code->image))
		return UNWIND_CODE_IMAGE;
	if (!file->identity.elf)
		return file->identity.problem && !file->identity.is_not_elf ? UNWIND_CODE_NO_FILE :
									      UNWIND_CODE_NO_TABLES;
	if (file->image_failed)
		return UNWIND_CODE_NO_FILE;
	if (!file->loading) {
		struct load_job load = { { run_load, finish_load },
					 table,
					 file_table_lend(table, file) };

		file->loading = true;
		job_queue_submit(table->loader, xmemdup(&load, sizeof load));
	}
	return UNWIND_CODE_PENDING;
}

static int most_recent_first(const void *a, const void *b)
{
	const struct code_file *left = *(struct code_file *const *)a;
	const struct code_file *right = *(struct code_file *const *)b;

	return left->used_at == right->used_at ? COMPARE(right->id, left->id) :
						 COMPARE(right->used_at, left->used_at);
}

void file_table_tidy(struct file_table *table)
{
	VEC(struct code_file *) unmapped = { 0 };
	size_t memory = 0;

	table->now = monotonic_ns();
	MAP_FOR_EACH (slot, &table->by_id) {
		struct code_file *file = slot->value;

		if (!file->code.object.references)
			vec_push(&unmapped, file);
		else if (table->now - file->used_at > UNUSED_AFTER_NS)
			unload_image(file);
	}
	vec_sort(&unmapped, most_recent_first);
	for (size_t i = 0; i < unmapped.count; i++) {
		struct code_file *file = unmapped.items[i];
		uint64_t unused = table->now - file->used_at;

		/* The newest stays whatever its size: a build runs one large compiler again and
		 * again. */
		if (file->code.image && memory > UNMAPPED_IMAGES_MEMORY_MAX)
			unload_image(file);
		memory += file->code.image ? unwind_image_memory(file->code.image) : 0;
		if (unused > UNUSED_AFTER_NS) {
			unload_image(file);
			close_file(table, file);
		}
		if (i >= UNMAPPED_FILES_MAX || unused > FORGET_AFTER_NS) {
			unindex_file(table, file);
			map_remove(&table->by_id, file->id);
			free_file(table, file);
		}
	}
	vec_deinit(&unmapped);
}
