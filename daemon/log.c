#include "daemon/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/io.h"
#include "common/base/text.h"

void log_line(const char *format, ...)
{
	AUTO(bytes_deinit) struct bytes line = { 0 };
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	bytes_text(&line, "perfd: ");
	text_add_printable(&line, text);
	bytes_u8(&line, '\n');
	/* One write, so that the lines of several processes do not mix. */
	write_full(STDERR_FILENO, line.data, line.size);
}
