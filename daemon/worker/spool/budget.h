/* Chooses the rate that keeps a capture within --cpu-budget. It reads no clock itself. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cpu_reading {
	uint64_t time;
	uint64_t cpu_ns;
};

/* Set `limit`, and `rate` to SPOOL_FULL_RATE; zero the rest. */
struct budget {
	double limit; /* As a share of one core. 0 for none. */
	uint32_t rate; /* In parts of SPOOL_FULL_RATE. */

	struct cpu_reading last;
	double last_use; /* In the interval that ended then. */
	struct cpu_reading calm_since;
};

/* Call it about once a second. Returns whether the rate has changed. */
bool budget_update(struct budget *budget, struct cpu_reading now);
