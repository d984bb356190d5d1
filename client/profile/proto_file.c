#include "client/profile/proto_file.h"

#include <inttypes.h>
#include <stdalign.h>

#include "common/base/io.h"

#define WINDOW_SIZE (64 * KIB)
#define ARENA_SIZE (256 * KIB)
#define RECORD_SIZE_MAX (512 * MIB)
#define KEY_OF_SAMPLE 0x0a
#define KEY_OF_TIME 0x08

/* False if the file does not have these bytes. */
static bool view(struct proto_file *file, uint64_t offset, size_t size, struct cursor *bytes)
{
	if (offset > file->input.size || size > file->input.size - offset)
		return false;
	if (offset < file->window_offset ||
	    offset + size > file->window_offset + file->window.size) {
		size_t wanted = MAX(size, WINDOW_SIZE);

		file->window.size = 0;
		file->window_offset = offset;

		ssize_t got = pread_full(file->input.fd, bytes_extend(&file->window, wanted),
					 wanted, offset);

		file->window.size = got < 0 ? 0 : (size_t)got;
	}

	struct cursor window = bytes_cursor(&file->window);

	return cursor_seek(&window, offset - file->window_offset) &&
	       cursor_slice(&window, size, bytes);
}

bool proto_file_init(struct proto_file *file, struct input_file *input, struct error *err)
{
	struct cursor header;
	uint16_t version;

	*file = (struct proto_file){ .input = *input, .offset = PROTO_FILE_HEADER_SIZE };
	bytes_extend(&file->arena, ARENA_SIZE);
	if (input->format != INPUT_REPORT_SAMPLE)
		return error_set(err, "%s is a perf.data file, not one of report-sample --protobuf",
				 input->name);
	if (!view(file, 0, PROTO_FILE_HEADER_SIZE, &header) ||
	    !cursor_skip(&header, strlen(PROTO_FILE_MAGIC)) || !cursor_u16(&header, &version))
		return error_set(err, "%s ends within its header", input->name);
	if (version != PROTO_FILE_VERSION)
		return error_set(
			err, "%s is of version %u of report_sample.proto; perfc reads version %d",
			input->name, version, PROTO_FILE_VERSION);
	return true;
}

static void release_record(struct proto_file *file)
{
	VEC_FOR_EACH (block, &file->overflow)
		free(*block);
	file->overflow.count = 0;
	file->arena.size = 0;
}

void proto_file_deinit(struct proto_file *file)
{
	release_record(file);
	vec_deinit(&file->overflow);
	bytes_deinit(&file->arena);
	bytes_deinit(&file->window);
	input_file_close(&file->input);
}

/* A sample has a message for each frame, and malloc() would take most of the time. */
static void *allocate(void *context, size_t size)
{
	struct proto_file *file = context;
	size_t aligned = ALIGN_UP(size, alignof(max_align_t));

	if (aligned < ARENA_SIZE - file->arena.size)
		return bytes_extend(&file->arena, aligned);
	vec_push(&file->overflow, xmalloc(size));
	return file->overflow.items[file->overflow.count - 1];
}

static void keep_until_released(void *context, void *pointer)
{
}

static ReportSample__Record *skim_sample(struct proto_file *file, struct cursor body)
{
	uint64_t size, time;
	uint8_t key;

	if (!cursor_u8(&body, &key) || key != KEY_OF_SAMPLE || !cursor_uleb(&body, &size) ||
	    !cursor_u8(&body, &key) || key != KEY_OF_TIME || !cursor_uleb(&body, &time))
		return NULL;

	ReportSample__Record *record = allocate(file, sizeof *record);

	report_sample__record__init(record);
	record->record_data_case = REPORT_SAMPLE__RECORD__RECORD_DATA_SAMPLE;
	record->sample = allocate(file, sizeof *record->sample);
	report_sample__sample__init(record->sample);
	record->sample->time = time;
	return record;
}

static enum proto_read damaged(const struct proto_file *file, const char *how, struct error *err)
{
	error_format(err, 0, "%s %s at byte %" PRIu64, file->input.name, how, file->offset);
	return PROTO_DAMAGED;
}

static enum proto_read read_record(struct proto_file *file, bool skim,
				   const ReportSample__Record **record, struct error *err)
{
	ProtobufCAllocator allocator = { allocate, keep_until_released, file };
	struct cursor body;
	uint32_t size;

	release_record(file);
	if (!view(file, file->offset, sizeof size, &body) || !cursor_u32(&body, &size))
		return damaged(file, "is cut short", err);
	if (!size)
		return PROTO_END;
	if (size > RECORD_SIZE_MAX || !view(file, file->offset + sizeof size, size, &body))
		return damaged(file, "is cut short", err);
	*record = skim ? skim_sample(file, body) : NULL;
	if (!*record)
		*record = report_sample__record__unpack(&allocator, body.size, body.data);
	if (!*record)
		return damaged(file, "has a damaged record", err);
	file->offset += sizeof size + size;
	return PROTO_RECORD;
}

enum proto_read proto_file_next(struct proto_file *file, const ReportSample__Record **record,
				struct error *err)
{
	return read_record(file, false, record, err);
}

enum proto_read proto_file_skim(struct proto_file *file, const ReportSample__Record **record,
				struct error *err)
{
	return read_record(file, true, record, err);
}
