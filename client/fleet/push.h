/*
 * Sends a detached capture's history to Pyroscope, a window at a time. The spool is the queue:
 * only the window in hand is in memory, however long the server or the device is away.
 */
#pragma once

#include "client/fleet/pyroscope.h"
#include "client/profile/options.h"

struct push_options {
	struct pyroscope_options server;
	struct profile_options profile; /* Without inputs. */
	const char *event; /* NULL for the capture's first. */
	const char *capture; /* NULL for the device's only one. */
	const char *state_file; /* NULL for the default. */
	const char *since; /* Where to begin if the state file is new. NULL for now. */
	uint64_t interval_ns;
	uint32_t max_series;
	bool once;
};

struct push_totals {
	uint64_t profiles;
	uint64_t samples;
	uint64_t refused_samples;
	uint64_t expired_ns; /* Of history that grew too old for the server. */
};

bool push_options_check(const struct push_options *options, struct error *err);

/* The wait before another try, given those that failed and how long the window is still taken. */
uint64_t push_retry_wait(unsigned retries, uint64_t time_left_ns);

/*
 * Runs until where->cancelled says so, which is no failure, or with `once` until it has caught up.
 * Trouble that it waits out goes to where->notice.
 */
bool push_run(const struct transport_options *where, const struct push_options *options,
	      struct push_totals *totals, struct error *err);
