#include "daemon/worker/file_access.h"

#include <errno.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/io.h"
#include "common/elf/zip.h"
#include "daemon/worker/proc_maps.h"

#define VDSO_SIZE_MAX (256 * KIB)

static int open_at_range(struct monitor_client *monitor, const struct code_file *file,
			 struct file_origin origin, bool *readable, struct error *err)
{
	struct monitor_request request = {
		CALL_OPEN_CODE,	     .index = (uint32_t)file->inode_generation,
		.pid = origin.pid,   .address = origin.start,
		.size = origin.size, .device = file->device,
		.inode = file->inode
	};
	MONITOR_ANSWER(answer);

	monitor_request_set_text(&request, file->path);
	if (!monitor_call(monitor, &request, &answer, err))
		return -1;
	*readable = answer.value[0];
	return take_fd(&answer.descriptors.fds[0]);
}

static int open_code(struct monitor_client *monitor, const struct code_file *file,
		     struct file_origin origin, bool *readable, struct error *err)
{
	AUTO(proc_maps_deinit) struct proc_maps maps = { 0 };
	int fd = open_at_range(monitor, file, origin, readable, err);

	/* A deleted file is found by the exact range of a mapping, which may have been split. */
	if (fd >= 0 || err->code != ENOENT || !proc_maps_read(&maps, monitor, origin.pid))
		return fd;
	VEC_FOR_EACH (mapping, &maps.mappings) {
		struct file_origin now = { origin.pid, mapping->start, mapping->size };

		if (mapping->inode == file->inode)
			return open_at_range(monitor, file, now, readable, err);
	}
	return -1;
}

static bool read_version(int fd, uint64_t *size, uint64_t *modified_ns)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return false;
	*size = (uint64_t)status.st_size;
	*modified_ns =
		(uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_mtim.tv_nsec;
	return true;
}

bool file_is_unchanged(const struct file_identity *identity, int fd)
{
	uint64_t size, modified_ns;

	return read_version(fd, &size, &modified_ns) && size == identity->file_size &&
	       modified_ns == identity->modified_ns;
}

static bool find_in_file(struct monitor_client *monitor, const struct code_file *file,
			 struct file_origin origin, struct file_identity *identity,
			 struct error *err)
{
	struct elf_source *source = &identity->source;
	struct zip_entry entry;
	char first = 0;

	source->fd = open_code(monitor, file, origin, &identity->fetchable, err);
	if (source->fd < 0) {
		identity->is_not_elf = err->code == ENOEXEC;
		return false;
	}
	read_version(source->fd, &identity->file_size, &identity->modified_ns);
	source->size = identity->file_size;
	if (pread_full(source->fd, &first, 1, 0) != 1 || first != 'P')
		return true;
	if (!zip_find_at(source->fd, origin.file_offset, &entry, err))
		return false;
	identity->entry_name = entry.name;
	source->offset = entry.offset;
	source->size = entry.size;
	return true;
}

/* One kernel has one vDSO for each word size. The worker's own cannot have been tampered with. */
static bool find_vdso(struct monitor_client *monitor, struct file_origin origin,
		      struct file_identity *identity, struct error *err)
{
	const ElfW(Ehdr) *own = (const ElfW(Ehdr) *)getauxval(AT_SYSINFO_EHDR);
	bool is_32_bit = origin.start <= UINT32_MAX;
	struct bytes image = { 0 };

	if (own && is_32_bit == (sizeof(void *) == 4))
		bytes_add(&image, own, own->e_shoff + (size_t)own->e_shnum * own->e_shentsize);
	else
		monitor_read_memory(monitor, origin.pid, origin.start,
				    (size_t)MIN(origin.size, VDSO_SIZE_MAX), &image);
	identity->source.memory = image.data;
	identity->source.size = identity->file_size = image.size;
	identity->fetchable = true;
	return image.size || error_set(err, "it could not be read from the process");
}

void file_identify(struct monitor_client *monitor, const struct code_file *file,
		   struct file_origin origin, struct file_identity *identity)
{
	struct error err;

	*identity = (struct file_identity){ .source = { .fd = -1 } };
	if (file->kind == PERFD__FILE__KIND__KIND_VDSO ?
		    find_vdso(monitor, origin, identity, &err) :
		    find_in_file(monitor, file, origin, identity, &err)) {
		identity->elf = elf_file_open(&identity->source, &err);
		identity->is_not_elf = !identity->elf;
	}
	if (identity->elf) {
		identity->build_id = *elf_file_build_id(identity->elf);
		return;
	}
	identity->problem = xstrdup(err.text);
	identity->fetchable = false;
	close_fd(&identity->source.fd);
}

void file_identity_deinit(struct file_identity *identity)
{
	if (identity->elf)
		elf_file_free(identity->elf);
	free(identity->problem);
	free(identity->entry_name);
	free((void *)identity->source.memory);
	close_fd(&identity->source.fd);
	*identity = (struct file_identity){ .source = { .fd = -1 } };
}

bool file_reader_open(struct file_reader *reader, struct monitor_client *monitor, struct error *err)
{
	bool readable;

	if (reader->source.memory)
		return true;
	if (reader->source.fd < 0) {
		reader->source.fd =
			open_code(monitor, reader->file, reader->origin, &readable, err);
		reader->reopened = true;
	}
	return reader->source.fd >= 0 &&
	       (file_is_unchanged(&reader->file->identity, reader->source.fd) ||
		error_code(err, ENOENT, "it has been rewritten since it was mapped"));
}
