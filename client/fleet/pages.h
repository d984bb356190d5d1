/* What the HTTP server answers with. Each page is made on a thread and over a link of its own. */
#pragma once

#include "client/fleet/reader_pool.h"
#include "client/fleet/series.h"

/* What all pages share. */
struct site {
	const char *capture; /* For a request that names none. NULL for the device's only one. */
	const struct profile_options *options;
	struct reader_pool readers;
	pthread_mutex_t series_lock;
	struct series series;
};

/* Each is NULL if absent or empty. */
struct page_query {
	char *capture;
	char *event;
	char *seconds;
	char *since;
	char *until;
	char *token;
};

struct page_request {
	struct site *site;
	struct transport_options where; /* Cancelled once nobody waits for the page. */
	struct page_query query;
	uint64_t arrival_ns; /* Monotonic. */
};

/* The error's code is EINVAL for a bad query, and ENOENT or ENODATA for what is not there. */
typedef bool page_maker(const struct page_request *request, struct bytes *body, struct error *err);

page_maker page_index;
page_maker page_metrics;
page_maker page_profile;
page_maker page_report;
