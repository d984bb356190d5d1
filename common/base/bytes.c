#include "common/base/bytes.h"

#include <stdarg.h>
#include <stdio.h>

void bytes_deinit(struct bytes *out)
{
	free(out->data);
	*out = (struct bytes){ 0 };
}

void bytes_zeros(struct bytes *out, size_t count)
{
	memset(bytes_extend(out, count), 0, count);
}

void bytes_uleb(struct bytes *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		bytes_u8(out, (uint8_t)(value | 0x80));
	bytes_u8(out, (uint8_t)value);
}

void bytes_decimal(struct bytes *out, uint64_t value)
{
	char digits[20], *first = digits + sizeof digits;

	do {
		*--first = (char)('0' + value % 10);
		value /= 10;
	} while (value);
	bytes_add(out, first, (size_t)(digits + sizeof digits - first));
}

void bytes_printf(struct bytes *out, const char *format, ...)
{
	va_list arguments;
	char *end = (char *)bytes_extend(out, 0);
	size_t room = out->capacity - out->size;

	va_start(arguments, format);
	int length = vsnprintf(end, room, format, arguments);
	va_end(arguments);
	if (length < 0)
		return;
	end = (char *)bytes_extend(out, (size_t)length);
	if ((size_t)length < room)
		return;
	va_start(arguments, format);
	vsnprintf(end, (size_t)length + 1, format, arguments);
	va_end(arguments);
}

void bytes_consume(struct bytes *out, size_t size)
{
	out->size -= size;
	if (size && out->size)
		memmove(out->data, out->data + size, out->size);
}

char *bytes_string(struct bytes *out)
{
	/* bytes_extend() always leaves one byte to spare. */
	*bytes_extend(out, 0) = 0;
	return (char *)out->data;
}
