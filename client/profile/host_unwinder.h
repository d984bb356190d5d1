/* Unwinds the raw stacks of a profile, of any architecture, with the files that the host finds. */
#pragma once

#include "common/record/record.h"
#include "common/unwind/unwinder.h"

struct host_unwinder;

struct host_unwinder *host_unwinder_new(enum arch kernel);
void host_unwinder_free(struct host_unwinder *unwinder);

/*
 * The mappings of `space` must point at struct code. The result is valid until the next stack.
 * Fails if the sample lacks the registers to start from.
 */
bool host_unwinder_run(struct host_unwinder *unwinder, const struct sample_record *sample,
		       uint64_t register_mask, const struct address_space *space,
		       struct unwind_result *result);
