#include "tests/unit/dice.h"

static uint64_t roll(void)
{
	static uint64_t rolls;

	rolls++;
	return hash_pair(rolls, rolls);
}

uint64_t dice_below(uint64_t limit)
{
	return roll() % limit;
}

uint64_t dice_number(void)
{
	uint64_t bits = dice_below(3) ? roll() : UINT64_MAX;
	uint64_t value = bits >> dice_below(64);

	return value + dice_below(2);
}

struct cursor dice_bytes(size_t size)
{
	static uint64_t pool[2 * DICE_BYTES_MAX / sizeof(uint64_t)];

	for (size_t i = pool[0] ? ARRAY_SIZE(pool) : 0; i < ARRAY_SIZE(pool); i++)
		pool[i] = roll() | 1;
	return cursor_make((uint8_t *)pool + dice_below(DICE_BYTES_MAX), size);
}

const char *dice_text(size_t longest)
{
	static char text[4096];
	size_t length = 1 + dice_below(MIN(longest, sizeof text - 1));

	for (size_t i = 0; i < length; i++)
		text[i] = (char)(1 + dice_below(255));
	text[length] = '\0';
	return text;
}

/* NOLINTBEGIN(misc-no-recursion): no message of the protocol contains itself. */
static void add_fields(struct bytes *out, const ProtobufCMessageDescriptor *type);

static void add_field(struct bytes *out, const ProtobufCFieldDescriptor *field)
{
	enum { VARINT, FIXED_64, DELIMITED };
	AUTO(bytes_deinit) struct bytes content = { 0 };
	size_t size = dice_below(20) ? dice_below(40) : dice_below(DICE_BYTES_MAX);

	if (field->type == PROTOBUF_C_TYPE_FIXED64 || field->type == PROTOBUF_C_TYPE_DOUBLE) {
		bytes_uleb(out, field->id << 3 | FIXED_64);
		bytes_u64(out, dice_number());
		return;
	}
	if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
		add_fields(&content, field->descriptor);
	} else if (field->type == PROTOBUF_C_TYPE_STRING) {
		bytes_text(&content, dice_text(40));
	} else if (field->type == PROTOBUF_C_TYPE_BYTES) {
		bytes_add(&content, dice_bytes(size).data, size);
	} else {
		bytes_uleb(out, field->id << 3 | VARINT);
		bytes_uleb(out, field->type == PROTOBUF_C_TYPE_BOOL ? 1 : dice_number());
		return;
	}
	bytes_uleb(out, field->id << 3 | DELIMITED);
	bytes_uleb(out, content.size);
	bytes_add(out, content.data, content.size);
}

static void add_fields(struct bytes *out, const ProtobufCMessageDescriptor *type)
{
	const ProtobufCFieldDescriptor *chosen = NULL;
	unsigned choices = 0;

	for (unsigned i = 0; i < type->n_fields; i++) {
		const ProtobufCFieldDescriptor *field = &type->fields[i];
		bool repeats = field->label == PROTOBUF_C_LABEL_REPEATED;

		if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
			chosen = dice_below(++choices) ? chosen : field;
		else
			for (uint64_t count = dice_below(repeats ? 4 : 2); count > 0; count--)
				add_field(out, field);
	}
	if (chosen)
		add_field(out, chosen);
}
/* NOLINTEND(misc-no-recursion) */

void *dice_message(const ProtobufCMessageDescriptor *type)
{
	AUTO(bytes_deinit) struct bytes packed = { 0 };

	add_fields(&packed, type);
	return protobuf_c_message_unpack(type, NULL, packed.size, packed.data);
}
