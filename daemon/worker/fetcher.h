/* Answers Fetch: pieces of the files that the capture saw mapped, and of the kernel's symbols. */
#pragma once

#include "daemon/worker/file_table.h"
#include "daemon/worker/sink.h"

struct fetcher {
	struct file_table *files;
	struct sink *sink;
	unsigned under_way;
	int kallsyms; /* -1 until it is asked for. Only jobs touch it. */
};

/* The answer is sent later. */
bool fetcher_start(struct fetcher *fetcher, uint32_t request_id, const Perfd__Fetch *fetch,
		   struct error *err);
/* Each answer is held in memory, so take no more requests while this holds. */
bool fetcher_is_busy(const struct fetcher *fetcher);
void fetcher_deinit(struct fetcher *fetcher);
