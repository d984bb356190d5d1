/* The sockets of the transports: close-on-exec, non-blocking, and free of SIGPIPE. */
#pragma once

#include <stdint.h>

#include "client/link/transport.h"
#include "common/wire/address.h"

#define NO_DEADLINE UINT64_MAX

/* Returns the socket or -1. The error keeps errno's code. */
int socket_connect(const struct address *address, const struct transport_options *options,
		   struct error *err);
/* `theirs` is for a child, and blocks. */
bool socket_pair(int *ours, int *theirs, struct error *err);
/* As send(). */
ssize_t socket_send(int fd, const void *data, size_t size);
/* Fails with ETIMEDOUT at a time of the monotonic clock, or with ECANCELED. */
bool socket_wait(int fd, short events, uint64_t deadline, const struct transport_options *options,
		 struct error *err);
