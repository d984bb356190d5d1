#include "daemon/tls.h"

#include "config.h"

#if HAVE_TLS
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

static bool tls_error(struct error *err, const char *what, const char *path)
{
	unsigned long code = ERR_get_error();
	const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) :
						      ERR_reason_error_string(code);

	return error_set(err, "cannot use %s as the TLS %s: %s", path, what,
			 reason ? reason : "it is not valid");
}

static bool configure(SSL_CTX *context, const char *certificate_file, const char *key_file,
		      struct error *err)
{
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_num_tickets(context, 0);
	if (SSL_CTX_use_certificate_chain_file(context, certificate_file) != 1)
		return tls_error(err, "certificate", certificate_file);
	if (SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_check_private_key(context) != 1)
		return tls_error(err, "key", key_file);
	return true;
}

SSL_CTX *tls_context_new(const char *certificate_file, const char *key_file, struct error *err)
{
	if (!certificate_file || !key_file) {
		error_format(err, 0, "tls: needs --tls-cert and --tls-key");
		return NULL;
	}

	SSL_CTX *context = SSL_CTX_new(TLS_server_method());

	if (!context)
		error_format(err, 0, "OpenSSL could not be initialised");
	else if (configure(context, certificate_file, key_file, err))
		return context;
	SSL_CTX_free(context);
	return NULL;
}

void tls_context_free(SSL_CTX *context)
{
	SSL_CTX_free(context);
}
#else
struct ssl_ctx_st *tls_context_new(const char *certificate_file, const char *key_file,
				   struct error *err)
{
	error_format(err, 0, "this perfd was built without TLS; reach it through ssh: or adb:");
	return NULL;
}

void tls_context_free(struct ssl_ctx_st *context)
{
}
#endif
