#include "client/cli/command.h"

#include <stdarg.h>

#include "common/base/text.h"

PRINTF_LIKE(1, 0) static void say_list(const char *format, va_list arguments)
{
	AUTO(bytes_deinit) struct bytes line = { 0 };
	char text[4096];

	vsnprintf(text, sizeof text, format, arguments);
	text_add_printable(&line, text);
	fprintf(stderr, "perfc: %s\n", bytes_string(&line));
}

void say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	say_list(format, arguments);
	va_end(arguments);
}

void say_notice(void *context, const char *text)
{
	say("%s", text);
}

int fail(const struct error *err)
{
	say("%s", err->text);
	return EXIT_FAILED;
}

int fail_usage(const struct invocation *invocation, const char *format, ...)
{
	const struct command *command = invocation->command;
	va_list arguments;

	va_start(arguments, format);
	say_list(format, arguments);
	va_end(arguments);
	fprintf(stderr, "Try 'perfc %s%s--help'.\n", command ? command->name : "",
		command ? " " : "");
	return EXIT_USAGE;
}
