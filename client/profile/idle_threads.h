/*
 * Finds the threads of an off-CPU profile that were idle throughout: sampled on the CPU at most
 * once, and blocked under one stack for at least 95% as long as the longest-lived thread was seen.
 * Show it every sample of one input, and then ask. A zeroed one is empty.
 */
#pragma once

#include "client/profile/sample.h"
#include "common/base/map.h"

struct idle_threads {
	struct map threads; /* By tid. */
	uint64_t longest_life;
};

void idle_threads_deinit(struct idle_threads *idle);
void idle_threads_add(struct idle_threads *idle, const struct profile_sample *sample);
bool idle_threads_has(const struct idle_threads *idle, uint32_t tid);
