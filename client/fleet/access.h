/* Who may use the HTTP server. */
#pragma once

#include "common/base/options.h"

struct access_rules {
	const char *token; /* NULL to ask for none. */
	/* Without a token: the names, beside localhost, that a request may know this server by. */
	string_vec hosts;
};

/* What a request presents. Each is NULL if absent. */
struct credentials {
	const char *host;
	const char *authorization;
	const char *query_token;
};

enum access { ACCESS_GRANTED, ACCESS_NEEDS_TOKEN, ACCESS_FOREIGN_HOST };

enum access access_check(const struct access_rules *rules, const struct credentials *given);
