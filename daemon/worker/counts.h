/* The totals of a counting capture. */
#pragma once

#include "daemon/worker/pipeline.h"

/* Reads the counters, and sums them as the client asked. Free the result with wire_free(). */
Perfd__Counts *counts_read(struct pipeline *pipeline, uint64_t elapsed_ns);
