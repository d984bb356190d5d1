/* A live capture that keeps the heat of its functions up to date, and fetches their names. */
#pragma once

#include "client/live/stack_tally.h"
#include "client/record/fetcher.h"
#include "client/record/live_capture.h"
#include "client/record/sampling.h"
#include "client/top/heat.h"

struct watch_options {
	struct target_options target;
	struct event_options events;
	struct sampling_options sampling;
	struct symbol_options symbols;
	uint64_t interval_ns;
};

/* Begin with a zeroed one, which must not move. Pump, pause and stop it through `capture`. */
struct watch {
	const struct watch_options *options;
	struct live_capture capture;
	struct heat heat;
	uint64_t samples;
	uint64_t samples_per_second;

	struct stack_tally *tally;
	struct fetcher fetcher;
	struct map awaited; /* The dsos asked for since the fetcher was last idle. */
	uint64_t updated_ns;
};

/* Borrows the options. Deinit the watch even if this fails. */
bool watch_connect(struct watch *watch, const struct transport_options *where,
		   const struct watch_options *options, const struct capture_listener *listener,
		   struct error *err);
bool watch_start(struct watch *watch, struct error *err);
bool watch_is_due(const struct watch *watch);
/* Adds what has arrived to the heat. */
void watch_update(struct watch *watch);
void watch_deinit(struct watch *watch);
