#include "client/cli/output_command.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && S_ISREG(first.st_mode) && stat(b, &second) == 0 &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

int output_spares_inputs(const struct invocation *invocation, const string_vec *inputs,
			 const char *path)
{
	bool is_input = path && !inputs->count && is_same_file("perf.data", path);

	VEC_FOR_EACH (input, inputs)
		is_input |= path && is_same_file(*input, path);
	return is_input ? fail_usage(invocation, "%s is an input: give -o another name", path) :
			  EXIT_DONE;
}

static char unfinished_path[PATH_MAX];

static void remove_unfinished(int number)
{
	unlink(unfinished_path);
	signal(number, SIG_DFL);
	raise(number);
}

void output_remove_on_signal(const char *path)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ };

	snprintf(unfinished_path, sizeof unfinished_path, "%s", path);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (signal(numbers[i], remove_unfinished) == SIG_IGN)
			signal(numbers[i], SIG_IGN);
}

int output_command_open(const struct invocation *invocation, const string_vec *inputs,
			const char *path, bool binary, struct output *output)
{
	int code = output_spares_inputs(invocation, inputs, path);
	struct error err;

	if (code != EXIT_DONE)
		return code;
	if (!output_open(output, path, &err))
		return fail(&err);
	if (output->temporary_path)
		output_remove_on_signal(output->temporary_path);
	if (binary && isatty(output->fd))
		return fail_usage(invocation, "this format is not for a terminal: give -o FILE");
	return EXIT_DONE;
}

int output_command_finish(struct output *output, int code)
{
	struct error err;

	if (code != EXIT_DONE || output_finish(output, &err))
		return code;
	return err.code == EPIPE ? EXIT_FAILED : fail(&err);
}
