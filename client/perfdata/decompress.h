/* Undoes the zstd compression of 'perf record -z' and 'simpleperf record -z'. */
#pragma once

#include "client/perfdata/frames.h"

/*
 * Copies the records of `from` to a temporary file, whose descriptor the caller closes, with the
 * compressed ones unpacked. *whole is false if damage or an early end cost the last ones.
 */
bool decompress_region(struct region from, struct region *to, bool *whole, struct error *err);
