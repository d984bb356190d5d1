/* One run of sampling or counting, from Start to End: its timers, its state and its answers. */
#pragma once

#include <event2/event.h>

#include "daemon/worker/monitor_client.h"
#include "daemon/worker/sink.h"

struct capture_host {
	struct event_base *base;
	struct monitor_client *monitor;
	struct sink *sink;
	/* Called when capture_is_busy() may have become false. */
	void (*ready)(void *context);
	void *context;
};

struct capture;

/* Each function that takes a request's id answers it, now or later, unless it fails. */

struct capture *capture_start(const struct capture_host *host, uint32_t request_id,
			      const Perfd__Start *start, struct error *err);
void capture_set_sampling(struct capture *capture, uint32_t request_id, bool sampling);
void capture_stop(struct capture *capture, uint32_t request_id);
bool capture_fetch(struct capture *capture, uint32_t request_id, const Perfd__Fetch *fetch,
		   struct error *err);
bool capture_send_counts(struct capture *capture, uint32_t request_id, struct error *err);

/* While this holds, further requests must wait. */
bool capture_is_busy(const struct capture *capture);
void capture_free(struct capture *capture);
