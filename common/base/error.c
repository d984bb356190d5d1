#include "common/base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

PRINTF_LIKE(3, 0)
static void compose(struct error *err, const char *cause, const char *format, va_list arguments)
{
	char text[sizeof err->text];
	int length = vsnprintf(text, sizeof text, format, arguments);

	if (cause && length >= 0 && (size_t)length < sizeof text)
		snprintf(text + length, sizeof text - (size_t)length, ": %s", cause);
	memcpy(err->text, text, strlen(text) + 1);
}

void error_format(struct error *err, int code, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return;
	va_start(arguments, format);
	compose(err, NULL, format, arguments);
	va_end(arguments);
	err->code = code;
}

void error_format_errno(struct error *err, const char *format, ...)
{
	int code = errno;
	va_list arguments;

	if (!err)
		return;
	va_start(arguments, format);
	compose(err, strerror(code), format, arguments);
	va_end(arguments);
	err->code = code;
}

void error_format_prefix(struct error *err, const char *format, ...)
{
	va_list arguments;

	if (!err)
		return;
	va_start(arguments, format);
	compose(err, err->text, format, arguments);
	va_end(arguments);
}
