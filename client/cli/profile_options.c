#include "client/cli/profile_options.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* Files that left fewer samples than this without a name are not worth a line. */
#define UNNAMED_PERCENT_MIN 1.0
#define UNNAMED_LINES_MAX 5

int profile_command_open(const struct invocation *invocation, const struct profile_options *options,
			 const struct profile_needs *needs, struct profile **profile)
{
	struct profile_needs own = needs ? *needs : (struct profile_needs){ 0 };
	struct error err;

	*profile = NULL;
	if (!profile_options_check(options, &err))
		return fail_usage(invocation, "%s", err.text);
	if (!own.notice)
		own.notice = say_notice;
	*profile = profile_open(options, &own, &err);
	return *profile ? EXIT_DONE : fail(&err);
}

static double percent(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)whole;
}

static void tell_of_unnamed_files(struct profile *profile)
{
	size_t count;
	const struct unnamed_file *files = profile_unnamed_files(profile, &count);

	for (size_t i = 0; i < MIN(count, UNNAMED_LINES_MAX); i++) {
		double share = percent(files[i].samples, profile_info(profile)->samples);

		if (share >= UNNAMED_PERCENT_MIN)
			say("%.1f%% of the samples have no name in %s: %s", share,
			    files[i].file->path, files[i].reason);
	}
}

int profile_command_finish(struct profile *profile)
{
	const struct profile_info *info = profile_info(profile);
	uint64_t read = info->samples + info->samples_filtered;
	struct error err;

	if (!profile_finish(profile, &err))
		return fail(&err);
	if (info->samples_lost)
		say("%" PRIu64 " samples (%.1f%%) were lost while recording", info->samples_lost,
		    percent(info->samples_lost, read + info->samples_lost));
	if (!info->samples && read)
		say("the filters left none of the %" PRIu64 " samples", read);
	else if (!info->samples && info->truncated)
		return fail(&(struct error){ .text = "no sample could be read from the profile" });
	else if (!info->samples && info->off_cpu_mode == OFF_CPU_ON_ONLY)
		say("the profile holds no on-CPU samples");
	else if (!info->samples && info->off_cpu_mode == OFF_CPU_OFF_ONLY)
		say("the profile holds no off-CPU samples");
	else if (!info->samples)
		say("the profile holds no samples");
	tell_of_unnamed_files(profile);
	return EXIT_DONE;
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && S_ISREG(first.st_mode) && stat(b, &second) == 0 &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

int output_spares_input(const struct invocation *invocation, const char *output, const char *input)
{
	if (output && is_same_file(input, output))
		return fail_usage(invocation, "%s is an input: give -o another name", output);
	return EXIT_DONE;
}

static int spares_inputs(const struct invocation *invocation, const char *output,
			 const string_vec *inputs)
{
	int code = inputs->count ? EXIT_DONE : output_spares_input(invocation, output, "perf.data");

	for (size_t i = 0; code == EXIT_DONE && i < inputs->count; i++)
		code = output_spares_input(invocation, output, inputs->items[i]);
	return code;
}

static char unfinished_path[PATH_MAX];

static void remove_unfinished(int number)
{
	unlink(unfinished_path);
	signal(number, SIG_DFL);
	raise(number);
}

static void remove_on_interrupt(const char *path)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };

	snprintf(unfinished_path, sizeof unfinished_path, "%s", path);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (signal(numbers[i], remove_unfinished) == SIG_IGN)
			signal(numbers[i], SIG_IGN);
}

int output_command_open(const struct invocation *invocation, const struct profile_options *options,
			const char *path, bool binary, struct output *output)
{
	int code = spares_inputs(invocation, path, &options->inputs);
	struct error err;

	if (code != EXIT_DONE)
		return code;
	if (!output_open(output, path, &err))
		return fail(&err);
	if (output->temporary_path)
		remove_on_interrupt(output->temporary_path);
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
