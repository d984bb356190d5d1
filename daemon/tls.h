/* The daemon's certificate and key. They are loaded once, and each worker ends TLS with them. */
#pragma once

#include "common/base/error.h"

struct ssl_ctx_st;

/* NULL on failure, which includes a build without TLS. */
struct ssl_ctx_st *tls_context_new(const char *certificate_file, const char *key_file,
				   struct error *err);
void tls_context_free(struct ssl_ctx_st *context);
