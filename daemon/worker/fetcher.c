#include "daemon/worker/fetcher.h"

#include <errno.h>
#include <inttypes.h>

#include "common/base/io.h"
#include "common/wire/framing.h"

struct fetch_job {
	struct job job;
	struct fetcher *fetcher;
	uint32_t request_id;
	struct file_reader reader; /* Without a file, the kernel's symbols are meant. */
	uint64_t offset;
	Perfd__Chunk chunk;
	bool succeeded;
	struct error error;
};

static bool read_piece(struct fetch_job *fetch, int fd, uint64_t offset)
{
	ProtobufCBinaryData *data = &fetch->chunk.data;
	ssize_t size = pread_full(fd, data->data, data->len, offset);

	data->len = (size_t)MAX(size, 0);
	return size >= 0 || error_errno(&fetch->error, "cannot read it");
}

static bool read_kallsyms(struct fetch_job *fetch)
{
	struct monitor_request request = { CALL_OPEN_KERNEL_FILE, .index = KERNEL_SYMBOLS };
	struct fetcher *fetcher = fetch->fetcher;

	if (fetcher->kallsyms < 0)
		fetcher->kallsyms = monitor_open(fetcher->files->monitor, &request, &fetch->error);
	return fetcher->kallsyms >= 0 && read_piece(fetch, fetcher->kallsyms, fetch->offset);
}

static bool read_code(struct fetch_job *fetch)
{
	const struct elf_source *source = &fetch->reader.source;
	ProtobufCBinaryData *data = &fetch->chunk.data;
	uint64_t offset = MIN(fetch->offset, source->size);

	if (!file_reader_open(&fetch->reader, fetch->fetcher->files->monitor, &fetch->error))
		return false;
	data->len = (size_t)MIN(data->len, source->size - offset);
	if (!source->memory)
		return read_piece(fetch, source->fd, source->offset + offset);
	memcpy(data->data, source->memory + offset, data->len);
	return true;
}

static void run_fetch(struct job *job)
{
	struct fetch_job *fetch = CONTAINER_OF(job, struct fetch_job, job);

	fetch->chunk.data.data = xmalloc(fetch->chunk.data.len);
	fetch->succeeded = fetch->reader.file ? read_code(fetch) : read_kallsyms(fetch);
}

static void finish_fetch(struct job *job)
{
	AUTO_FREE struct fetch_job *fetch = CONTAINER_OF(job, struct fetch_job, job);
	struct fetcher *fetcher = fetch->fetcher;

	if (fetch->succeeded)
		SINK_SEND(fetcher->sink, fetch->request_id, CHUNK, chunk, &fetch->chunk);
	else
		sink_send_error(fetcher->sink, fetch->request_id, &fetch->error);
	if (fetch->reader.file)
		file_table_take_back(fetcher->files, &fetch->reader);
	free(fetch->chunk.data.data);
	fetcher->under_way--;
}

static bool lend_file(struct fetcher *fetcher, uint64_t id, struct file_reader *reader,
		      struct error *err)
{
	struct code_file *file = map_get(&fetcher->files->by_id, id);

	if (!file || !file->stated_in)
		return error_code(err, ENOENT, "this capture has no file %" PRIu64, id);
	if (!file->identity.fetchable)
		return error_code(err, EACCES, "permission denied: %s cannot be fetched",
				  file->path);
	*reader = file_table_lend(fetcher->files, file);
	return true;
}

bool fetcher_start(struct fetcher *fetcher, uint32_t request_id, const Perfd__Fetch *fetch,
		   struct error *err)
{
	struct fetch_job job = { { run_fetch, finish_fetch },
				 fetcher,
				 request_id,
				 .offset = fetch->offset,
				 .chunk = PERFD__CHUNK__INIT };

	if (fetch->size > WIRE_CHUNK_MAX)
		return error_code(err, E2BIG, "a fetch is of at most %zu bytes", WIRE_CHUNK_MAX);
	if (fetch->kind == PERFD__FETCH__KIND__KIND_FILE) {
		if (!lend_file(fetcher, fetch->file, &job.reader, err))
			return false;
	} else if (fetch->kind != PERFD__FETCH__KIND__KIND_KALLSYMS) {
		return error_code(err, EINVAL, "this perfd does not know that kind of fetch");
	}
	job.chunk.data.len = fetch->size;
	fetcher->under_way++;
	job_queue_submit(fetcher->files->loader, xmemdup(&job, sizeof job));
	return true;
}

bool fetcher_is_busy(const struct fetcher *fetcher)
{
	return fetcher->under_way > 0;
}

void fetcher_deinit(struct fetcher *fetcher)
{
	close_fd(&fetcher->kallsyms);
}
