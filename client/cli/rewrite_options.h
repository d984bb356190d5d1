/* What 'perfc merge' and 'perfc unwind' share. */
#pragma once

#include "client/cli/profile_options.h"
#include "client/rewrite/rewrite.h"

struct rewrite_options {
	const char *output;
	struct profile_options profile;
};

extern const struct option_group rewrite_option_groups[];

/* Returns an exit code, and has said why if it is not EXIT_DONE. */
int rewrite_command_run(const struct invocation *invocation, const struct rewrite_options *options,
			bool unwind, struct rewrite_result *result);
