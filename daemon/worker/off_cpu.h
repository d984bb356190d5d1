/*
 * Makes off-CPU time add up at the edges of a capture. The kernel tells only of switches, so a
 * sleep that began before sampling did, or outlasts it, needs rows that are made up here.
 */
#pragma once

#include "daemon/worker/pipeline.h"

struct off_cpu {
	struct pipeline *pipeline;
	VEC(struct sleep_survey *) surveys;
};

/* Once sampling is on, before the next drain: samples the target threads that are asleep. */
void off_cpu_begin(struct off_cpu *off_cpu, uint64_t time);
/* Once sampling is off and the rings are empty: ends every sleep. */
void off_cpu_end(struct off_cpu *off_cpu, uint64_t time);
/* After the job queues have stopped. */
void off_cpu_deinit(struct off_cpu *off_cpu);
