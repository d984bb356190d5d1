/* The events of one capture, resolved against a device and ready for its Start request. */
#pragma once

#include "client/events/event_name.h"
#include "client/events/event_options.h"
#include "common/base/text.h"

#define DEFAULT_FREQUENCY 1000

enum event_use { EVENTS_SAMPLED, EVENTS_COUNTED };

/* A zeroed list is empty. It borrows the options' strings. */
struct event_list {
	event_vec events;
	u32_vec cpus; /* Those that any event is for. Empty: all. */
	bool lacks_cycles; /* No event was chosen, and cpu-clock stands in for cpu-cycles. */
};

bool event_list_resolve(struct event_list *list, const struct event_options *options,
			enum event_use use, struct catalog *catalog, struct error *err);
void event_list_deinit(struct event_list *list);
