/* perfc dump: all that a perf.data file holds, as text. */
#include "client/report/dump.h"
#include "client/cli/profile_options.h"

struct options {
	const char *output;
	bool header_only;
	struct profile_options profile;
};

static const struct option_spec specs[] = {
	{ "-i, --input", "FILE", option_strings, offsetof(struct options, profile.inputs),
	  "a perf.data file, or - for standard input (default: perf.data)" },
	{ "-o, --output", "FILE", option_string, offsetof(struct options, output),
	  "(default: standard output)" },
	{ "--header-only", NULL, option_flag, offsetof(struct options, header_only),
	  "show the events and features, and no records" },
	{ 0 },
};

static const struct option_group groups[] = {
	{ "Options", specs, 0 },
	PROFILE_FILTER_GROUPS(offsetof(struct options, profile)),
	{ 0 },
};

static bool dump(const char *path, const struct options *options, struct symbolizer *symbolizer,
		 struct error *err)
{
	AUTO(output_deinit) struct output output = { 0 };
	struct selection *selection =
		selection_open(path, &options->profile, say_notice, NULL, err);
	bool done = selection && output_open(&output, options->output, err);

	if (done)
		dump_header(selection_reader(selection), &output);
	done = done &&
	       (options->header_only || dump_records(selection, symbolizer, &output, err)) &&
	       output_finish(&output, err);
	selection_free(selection);
	return done;
}

static int run(void *parsed, const struct invocation *invocation)
{
	const struct options *options = parsed;
	const string_vec *inputs = &options->profile.inputs, *operands = &invocation->operands;
	const char *path = inputs->count   ? inputs->items[0] :
			   operands->count ? operands->items[0] :
					     "perf.data";
	struct error err;

	if (inputs->count + operands->count > 1)
		return fail_usage(invocation, "one file can be dumped at a time");
	if (!selection_check_options(&options->profile, &err))
		return fail_usage(invocation, "%s", err.text);
	if (output_spares_input(invocation, options->output, path) != EXIT_DONE)
		return EXIT_USAGE;

	struct symbolizer *symbolizer = symbol_options_open(&options->profile.symbols, &err);
	bool done = symbolizer && dump(path, options, symbolizer, &err);

	symbolizer_free(symbolizer);
	return done ? EXIT_DONE : fail(&err);
}

const struct command command_dump = {
	.name = "dump",
	.operands = "[FILE]",
	.summary = "Print the events, features and records of a perf.data file",
	.options = groups,
	.options_size = sizeof(struct options),
	.run = run,
};
