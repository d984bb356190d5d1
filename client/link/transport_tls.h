/* The client's end of TLS, over a socket that stays the caller's. */
#pragma once

#include "client/link/transport_socket.h"

struct tls;

bool tls_check_options(const struct transport_options *options, struct error *err);
/* Shakes hands, and verifies the certificate and `host`, or else the pinned fingerprint. */
struct tls *tls_new(int fd, const char *host, const struct transport_options *options,
		    struct error *err);
void tls_free(struct tls *tls);

/* As read() and send(), errno included. */
ssize_t tls_read(struct tls *tls, void *buffer, size_t size);
ssize_t tls_write(struct tls *tls, const void *data, size_t size);
