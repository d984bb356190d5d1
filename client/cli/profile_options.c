#include "client/cli/profile_options.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Files that left fewer samples than this without a name are not worth a line. */
#define UNNAMED_PERCENT_MIN 1.0
#define UNNAMED_LINES_MAX 5

static bool option_off_cpu_mode(void *field, const char *value, struct error *err)
{
	return off_cpu_mode_parse(value, field, err);
}

static bool option_show_ip(void *field, const char *value, struct error *err)
{
	*(enum unnamed_style *)field = UNNAMED_SHOW_IP;
	return true;
}

static bool option_no_show_ip(void *field, const char *value, struct error *err)
{
	*(enum unnamed_style *)field = UNNAMED_UNKNOWN;
	return true;
}

const struct option_spec input_option_specs[] = {
	{ "-i, --input", "FILE", option_strings, offsetof(struct profile_options, inputs),
	  "a perf.data or report_sample.proto file, or - for standard input; several are merged "
	  "(default: perf.data)" },
	{ 0 },
};

#define FILTER(field) offsetof(struct filter_options, field)

const struct option_spec filter_option_specs[] = {
	{ "--since", "TIME", option_string, FILTER(since),
	  "from this time on: 10m (ago), 14:05, an ISO 8601 time or seconds since the epoch" },
	{ "--until", "TIME", option_string, FILTER(until), "before this time" },
	{ "--include-pid, --pids", "PID,...", option_strings, FILTER(include_pids),
	  "only these processes" },
	{ "--exclude-pid", "PID,...", option_strings, FILTER(exclude_pids), "not these processes" },
	{ "--include-tid, --tids", "TID,...", option_strings, FILTER(include_tids),
	  "only these threads" },
	{ "--exclude-tid", "TID,...", option_strings, FILTER(exclude_tids), "not these threads" },
	{ "--include-process-name", "REGEX", option_strings, FILTER(include_process_names),
	  "only processes whose name contains a match" },
	{ "--exclude-process-name", "REGEX", option_strings, FILTER(exclude_process_names),
	  "not processes whose name contains a match" },
	{ "--include-thread-name", "REGEX", option_strings, FILTER(include_thread_names),
	  "only threads whose name contains a match" },
	{ "--exclude-thread-name", "REGEX", option_strings, FILTER(exclude_thread_names),
	  "not threads whose name contains a match" },
	{ "--cpu", "LIST", option_strings, FILTER(cpus), "only these CPUs, such as 0-3,8" },
	{ "--filter-file", "FILE", option_string, FILTER(filter_file),
	  "only the ranges of time that this file lists" },
	{ "--focus", "REGEX", option_strings, FILTER(focus),
	  "only samples with a matching function on the stack" },
	{ "--ignore", "REGEX", option_strings, FILTER(ignore),
	  "not samples with a matching function on the stack" },
	{ "--aggregate-threads", "REGEX", option_strings, FILTER(aggregate_threads),
	  "show all threads whose whole name matches as one" },
	{ "--trace-offcpu", "MODE", option_off_cpu_mode, FILTER(off_cpu_mode),
	  "in an off-CPU profile: on-cpu, off-cpu, on-off-cpu or mixed-on-off-cpu (the default)" },
	{ "--exclude-idle-threads", NULL, option_flag, FILTER(exclude_idle_threads),
	  "in an off-CPU profile, not threads that waited in one place throughout" },
	{ 0 },
};

#define NAMING(field) offsetof(struct naming_options, field)

const struct option_spec naming_option_specs[] = {
	{ "--proguard-mapping-file", "FILE", option_strings, NAMING(proguard_mapping_files),
	  "restore obfuscated Java names from this ProGuard or R8 mapping" },
	{ "--remove-method", "REGEX", option_strings, NAMING(remove_methods),
	  "take matching functions out of stacks" },
	{ "--show-art-frames", NULL, option_flag, NAMING(show_art_frames),
	  "show the Android runtime's own frames between Java methods" },
	{ "--no-merge-java-methods", NULL, option_flag, NAMING(keep_java_methods_apart),
	  "keep a method's JIT code apart from its interpreted form" },
	{ "--show-ip", NULL, option_show_ip, NAMING(unnamed),
	  "name an address without a symbol as simpleperf does: libx.so[+1234]" },
	{ "--no-show-ip", NULL, option_no_show_ip, NAMING(unnamed),
	  "name all addresses without a symbol 'unknown'" },
	{ 0 },
};

static void say_notice(void *context, const char *text)
{
	say("%s", text);
}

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

static bool is_input(const struct profile_options *options, const char *path)
{
	VEC_FOR_EACH (input, &options->inputs)
		if (is_same_file(*input, path))
			return true;
	return !options->inputs.count && is_same_file("perf.data", path);
}

int output_command_open(const struct invocation *invocation, const struct profile_options *options,
			const char *path, bool binary, struct output *output)
{
	struct error err;

	if (path && is_input(options, path))
		return fail_usage(invocation, "%s is an input: give -o another name", path);
	if (!output_open(output, path, &err))
		return fail(&err);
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
