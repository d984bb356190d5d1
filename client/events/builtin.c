#include "client/events/builtin.h"

#include <stdio.h>
#include <strings.h>

static const struct builtin_event plain_events[] = {
	{ "cpu-cycles", "cycles", ATTR_HARDWARE, 0 },
	{ "instructions", NULL, ATTR_HARDWARE, 1 },
	{ "cache-references", NULL, ATTR_HARDWARE, 2 },
	{ "cache-misses", NULL, ATTR_HARDWARE, 3 },
	{ "branch-instructions", "branches", ATTR_HARDWARE, 4 },
	{ "branch-misses", NULL, ATTR_HARDWARE, 5 },
	{ "bus-cycles", NULL, ATTR_HARDWARE, 6 },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", ATTR_HARDWARE, 7 },
	{ "stalled-cycles-backend", "idle-cycles-backend", ATTR_HARDWARE, 8 },
	{ "ref-cycles", NULL, ATTR_HARDWARE, 9 },
	{ "cpu-clock", NULL, ATTR_SOFTWARE, SOFTWARE_CPU_CLOCK },
	{ "task-clock", NULL, ATTR_SOFTWARE, SOFTWARE_TASK_CLOCK },
	{ "page-faults", "faults", ATTR_SOFTWARE, 2 },
	{ "context-switches", "cs", ATTR_SOFTWARE, 3 },
	{ "cpu-migrations", "migrations", ATTR_SOFTWARE, 4 },
	{ "minor-faults", NULL, ATTR_SOFTWARE, 5 },
	{ "major-faults", NULL, ATTR_SOFTWARE, 6 },
	{ "alignment-faults", NULL, ATTR_SOFTWARE, 7 },
	{ "emulation-faults", NULL, ATTR_SOFTWARE, 8 },
	{ "cgroup-switches", NULL, ATTR_SOFTWARE, 11 },
};

/* A cache event's config has a byte each for the cache, the operation and whether it missed. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const accesses[] = { "loads",	"load-misses", "stores",
					"store-misses", "prefetches",  "prefetch-misses" };

bool builtin_event_at(size_t index, struct builtin_event *event)
{
	if (index < ARRAY_SIZE(plain_events)) {
		*event = plain_events[index];
		return true;
	}
	index -= ARRAY_SIZE(plain_events);

	size_t cache = index / ARRAY_SIZE(accesses), access = index % ARRAY_SIZE(accesses);

	if (cache >= ARRAY_SIZE(caches))
		return false;
	*event = (struct builtin_event){ .type = ATTR_CACHE,
					 .config = cache | access / 2 << 8 | access % 2 << 16 };
	snprintf(event->name, sizeof event->name, "%s-%s", caches[cache], accesses[access]);
	return true;
}

bool builtin_event_find(const char *name, struct builtin_event *event)
{
	for (size_t i = 0; builtin_event_at(i, event); i++) {
		if (strcasecmp(name, event->name) == 0 ||
		    (event->alias && strcasecmp(name, event->alias) == 0))
			return true;
	}
	return false;
}
