/*
 * POSTs over HTTP and HTTPS, with libcurl. That brings dozens of libraries with it, so it is loaded
 * only here and costs the other commands nothing.
 */
#pragma once

#include "client/link/transport.h"
#include "common/base/bytes.h"
#include "common/base/options.h"

struct http_post {
	const char *url;
	const string_vec *headers;
	const char *user_and_password; /* NULL, or "USER:PASSWORD". */
	const char *ca_file; /* NULL for the system's authorities. */
	const struct bytes *body;
	long timeout_ms;
};

struct http_answer {
	long status;
	char body[512]; /* Its start. */
};

struct http_client;

/* Borrows `where`, whose `cancelled` ends a request with ECANCELED. */
struct http_client *http_client_new(const struct transport_options *where, struct error *err);
/* Takes NULL. */
void http_client_free(struct http_client *client);

/* Fails if no answer came: with EAGAIN if another try may go better. Follows no redirection. */
bool http_client_post(struct http_client *client, const struct http_post *post,
		      struct http_answer *answer, struct error *err);
