#include "common/wire/framing.h"

#include <zstd.h>

#include "common/base/text.h"

#define PREAMBLE_SIZE (sizeof WIRE_PREAMBLE - 1)
#define FRAME_COMPRESSED 0x80000000u
#define UNPACKED_FACTOR_MAX 16

/* A small window and small tables keep the compressor under half a megabyte on the device. */
enum { WINDOW_LOG = 17, WINDOW_LOG_MAX = 23, HASH_LOG = 13, LEVEL = 1 };

static void pack(const ProtobufCMessage *message, struct bytes *out)
{
	protobuf_c_message_pack(message,
				bytes_extend(out, protobuf_c_message_get_packed_size(message)));
}

static void compress(ZSTD_CCtx *compressor, const struct bytes *plain, struct bytes *out)
{
	ZSTD_inBuffer from = { plain->data, plain->size, 0 };
	size_t pending;

	do {
		size_t room = ZSTD_compressBound(plain->size - from.pos);
		ZSTD_outBuffer to = { bytes_extend(out, room), room, 0 };

		pending = ZSTD_compressStream2(compressor, &to, &from, ZSTD_e_flush);
		out->size -= room - to.pos;
		/* With valid parameters, only memory can run out. */
		if (ZSTD_isError(pending))
			abort();
	} while (pending);
}

void wire_encode(struct wire_encoder *encoder, const ProtobufCMessage *message, struct bytes *out)
{
	if (!encoder->began)
		bytes_text(out, WIRE_PREAMBLE);
	encoder->began = true;

	uint32_t header = 0;
	size_t header_at = out->size;

	bytes_u32(out, header);
	if (encoder->compressor) {
		encoder->plain.size = 0;
		pack(message, &encoder->plain);
		compress(encoder->compressor, &encoder->plain, out);
		header = FRAME_COMPRESSED;
	} else {
		pack(message, out);
	}
	header |= (uint32_t)(out->size - header_at - sizeof header);
	memcpy(out->data + header_at, &header, sizeof header);
}

void wire_encoder_compress(struct wire_encoder *encoder)
{
	ZSTD_CCtx *compressor = ZSTD_createCCtx();

	if (!compressor)
		abort();
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_windowLog, WINDOW_LOG);
	ZSTD_CCtx_setParameter(compressor, ZSTD_c_hashLog, HASH_LOG);
	encoder->compressor = compressor;
}

void wire_encoder_deinit(struct wire_encoder *encoder)
{
	ZSTD_freeCCtx(TAKE(encoder->compressor));
	bytes_deinit(&encoder->plain);
}

void wire_decoder_feed(struct wire_decoder *decoder, const void *data, size_t size)
{
	bytes_consume(&decoder->input, decoder->consumed);
	decoder->consumed = 0;
	bytes_add(&decoder->input, data, size);
}

static bool check_preamble(struct wire_decoder *decoder, struct cursor *input, struct error *err)
{
	size_t size = cursor_left(input);

	if (memcmp(cursor_here(input), WIRE_PREAMBLE, MIN(size, PREAMBLE_SIZE)) != 0) {
		AUTO_FREE char *start = xstrndup((const char *)cursor_here(input), MIN(size, 60));
		AUTO(bytes_deinit) struct bytes shown = { 0 };

		text_add_printable(&shown, text_trim(start));
		return error_set(err, "the peer does not speak perfd's protocol: it sent '%s'",
				 bytes_string(&shown));
	}
	decoder->began = cursor_skip(input, PREAMBLE_SIZE);
	decoder->consumed = input->position;
	return true;
}

static bool decompress(struct wire_decoder *decoder, struct cursor *frame, struct error *err)
{
	ZSTD_inBuffer from = { frame->data, frame->size, 0 };
	ZSTD_outBuffer to;

	if (!decoder->may_be_compressed)
		return error_set(err, "a frame is compressed, which was not agreed");
	if (!decoder->decompressor) {
		decoder->decompressor = ZSTD_createDCtx();
		if (!decoder->decompressor)
			abort();
		ZSTD_DCtx_setParameter(decoder->decompressor, ZSTD_d_windowLogMax, WINDOW_LOG_MAX);
	}
	decoder->plain.size = 0;
	do {
		to = (ZSTD_outBuffer){ bytes_extend(&decoder->plain, 128 * KIB), 128 * KIB, 0 };
		size_t result = ZSTD_decompressStream(decoder->decompressor, &to, &from);

		decoder->plain.size -= to.size - to.pos;
		if (ZSTD_isError(result))
			return error_set(err, "a frame does not decompress: %s",
					 ZSTD_getErrorName(result));
		if (decoder->plain.size > decoder->limit)
			return error_set(err, "a frame decompresses past the limit of %zu bytes",
					 decoder->limit);
	} while (from.pos < from.size || to.pos == to.size);
	*frame = bytes_cursor(&decoder->plain);
	return true;
}

struct budget {
	size_t left;
	bool is_spent;
};

static void *allocate_within(void *context, size_t size)
{
	enum { OVERHEAD = 16 };
	struct budget *budget = context;

	budget->is_spent |= budget->left < OVERHEAD || size > budget->left - OVERHEAD;
	if (budget->is_spent)
		return NULL;
	budget->left -= size + OVERHEAD;
	return xmalloc(size);
}

static void release(void *context, void *memory)
{
	free(memory);
}

/* Two bytes can state a message that takes hundreds. */
static ProtobufCMessage *unpack(const ProtobufCMessageDescriptor *type, struct cursor frame,
				size_t limit, struct error *err)
{
	struct budget budget = { limit * UNPACKED_FACTOR_MAX };
	ProtobufCAllocator allocator = { allocate_within, release, &budget };
	ProtobufCMessage *message =
		protobuf_c_message_unpack(type, &allocator, frame.size, frame.data);

	if (!message && budget.is_spent)
		error_format(err, 0, "a frame unpacks past the limit of %zu bytes",
			     limit * UNPACKED_FACTOR_MAX);
	else if (!message)
		error_format(err, 0, "a frame is not a valid %s message", type->short_name);
	return message;
}

bool wire_decode(struct wire_decoder *decoder, const ProtobufCMessageDescriptor *type,
		 ProtobufCMessage **message, struct error *err)
{
	struct cursor input = bytes_cursor(&decoder->input), frame;
	uint32_t header;

	*message = NULL;
	cursor_seek(&input, decoder->consumed);
	if (!decoder->began && !check_preamble(decoder, &input, err))
		return false;
	if (!decoder->began || !cursor_u32(&input, &header))
		return true;

	uint32_t size = header & ~FRAME_COMPRESSED;

	if (size > decoder->limit)
		return error_set(err, "a frame of %u bytes is over the limit of %zu", size,
				 decoder->limit);
	if (!cursor_slice(&input, size, &frame))
		return true;
	decoder->consumed = input.position;
	if ((header & FRAME_COMPRESSED) && !decompress(decoder, &frame, err))
		return false;
	*message = unpack(type, frame, decoder->limit, err);
	return *message;
}

void wire_decoder_deinit(struct wire_decoder *decoder)
{
	ZSTD_freeDCtx(TAKE(decoder->decompressor));
	bytes_deinit(&decoder->input);
	bytes_deinit(&decoder->plain);
}

void wire_free(void *message)
{
	protobuf_c_message_free_unpacked(message, NULL);
}

void *wire_clone(const ProtobufCMessage *message)
{
	AUTO(bytes_deinit) struct bytes packed = { 0 };

	pack(message, &packed);
	return protobuf_c_message_unpack(message->descriptor, NULL, packed.size, packed.data);
}

ProtobufCBinaryData wire_bytes_of(const char *text)
{
	return (ProtobufCBinaryData){ .len = text ? strlen(text) : 0, .data = (uint8_t *)text };
}

char *wire_text_of(ProtobufCBinaryData field)
{
	return xstrndup(field.len ? (const char *)field.data : "", field.len);
}
