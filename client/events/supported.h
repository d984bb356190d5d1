/* The events that a device really has. */
#pragma once

#include "client/events/catalog.h"

enum event_class {
	CLASS_HARDWARE,
	CLASS_SOFTWARE,
	CLASS_CACHE,
	CLASS_RAW,
	CLASS_PMU,
	CLASS_TRACEPOINT
};

#define EVENT_CLASS_COUNT (CLASS_TRACEPOINT + 1)

/* Adds the names of a class. But for tracepoints, only those that the device could open. */
bool supported_events(struct catalog *catalog, enum event_class class, struct names *names,
		      struct error *err);

/* Appends to an error the supported event whose name is the nearest to `name`. */
void suggest_event(struct catalog *catalog, const char *name, struct error *err);
