/*
 * A thread that pumps a recording while the library's caller does other things. Between
 * pump_start() and pump_stop(), others touch the recording only while they hold the pump.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/record/recording.h"

#define PUMP_THREAD_NAME "libperfd"

/* A zeroed one is stopped. Holding and releasing a stopped pump does nothing. */
struct pump {
	struct recording *recording; /* NULL while stopped. */
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t turn;
	atomic_bool wanted; /* The caller waits for the lock, or has it. */
	bool leave;
	int caller_fd, thread_fd; /* The two ends of a socket pair: each wakes the other. */
};

bool pump_start(struct pump *pump, struct recording *recording, struct error *err);
void pump_stop(struct pump *pump);

void pump_hold(struct pump *pump);
void pump_release(struct pump *pump);
/* Whether the recording came to its end in time. A negative timeout is no limit. */
bool pump_wait(struct pump *pump, int timeout_ms);
