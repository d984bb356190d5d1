/* What to profile, and for how long: the options that every command with a TARGET shares. */
#pragma once

#include <stdint.h>

#include "common/base/options.h"

struct target_options {
	bool system_wide;
	string_vec processes; /* Each a comma-separated list of pids and name patterns. */
	string_vec threads; /* Each a comma-separated list of tids. */
	const char *cgroup;
	const char *app;
	bool launch;
	const char *activity;
	const char *const *command; /* NULL, or NULL-terminated. No option sets it. */
	bool no_inherit;
	uint64_t duration_ns;
};

extern const struct option_spec target_option_specs[];

/* Finds what is wrong without asking a device. `device` is NULL for this machine. */
bool target_options_check(const struct target_options *options, const char *device,
			  struct error *err);
