#include "common/base/notice.h"

#include <stdarg.h>
#include <stdio.h>

void notice_send(notice_function *function, void *context, const char *format, ...)
{
	char text[2048];
	va_list arguments;

	if (!function)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	function(context, text);
}
