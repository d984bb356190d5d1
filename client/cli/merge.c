/* perfc merge: one perf.data file from several, or from a part of one. */
#include <inttypes.h>

#include "client/cli/rewrite_options.h"

static int run(void *parsed, const struct invocation *invocation)
{
	const struct rewrite_options *options = parsed;
	struct rewrite_result result;
	int code = rewrite_command_run(invocation, options, false, &result);

	if (code == EXIT_DONE)
		say("wrote %" PRIu64 " samples to %s", result.samples, options->output);
	return code;
}

const struct command command_merge = {
	.name = "merge",
	.operands = "[FILE]...",
	.summary = "Join perf.data files into one",
	.options = rewrite_option_groups,
	.options_size = sizeof(struct rewrite_options),
	.run = run,
};
