/* What the kinds of transport share. Each opener fills in a transport that the caller closes. */
#pragma once

#include "client/link/transport.h"
#include "client/link/transport_child.h"
#include "client/link/transport_socket.h"

struct transport {
	struct transport_options options;
	int fd;
	bool remote;
	bool heard; /* The daemon has sent something. */
	struct child child;
	const char *child_name; /* NULL where the stream is not a child's. */
};

PRINTF_LIKE(2, 3)
void transport_notice(const struct transport_options *options, const char *format, ...);
