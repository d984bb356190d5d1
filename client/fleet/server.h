/*
 * The HTTP server of `perfc serve`. One thread speaks HTTP and checks access, and never waits for
 * the device. Each page is made on a thread of its own, which is cancelled if its client leaves.
 */
#pragma once

#include "client/fleet/access.h"
#include "client/history/history.h"
#include "client/profile/options.h"
#include "common/wire/address.h"

struct server_options {
	struct address address;
	struct access_rules access;
	struct profile_options profile; /* Without inputs. */
	const char *capture; /* For a request that names none. NULL for the device's only one. */
};

struct server;

/* Listens. Borrows both structs. where->notice is called from any thread, by one at a time. */
struct server *server_new(const struct transport_options *where,
			  const struct server_options *options, struct error *err);
/* Takes NULL. It cancels what is under way, and waits for that. */
void server_free(struct server *server);

uint16_t server_port(const struct server *server);
bool server_is_loopback(const struct server *server);
/* Until where->cancelled says so. SIGPIPE must not be fatal. */
void server_run(struct server *server);
