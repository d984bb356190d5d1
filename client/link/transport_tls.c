#include "client/link/transport_tls.h"

#include <errno.h>

#include "config.h"

#if HAVE_TLS

#include <limits.h>
#include <openssl/err.h>
#include <openssl/sha.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <strings.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"

#define HANDSHAKE_TIMEOUT_NS (15 * NS_PER_SECOND)

struct tls {
	int fd;
	int socket_error;
	BIO_METHOD *method;
	SSL_CTX *context;
	SSL *connection;
	bool pinned;
	uint8_t pin[SHA256_DIGEST_LENGTH];
	uint8_t shown[SHA256_DIGEST_LENGTH]; /* The fingerprint of the daemon's certificate. */
};

/* Takes 64 hexadecimal digits, with or without colons between the bytes. */
static bool parse_fingerprint(const char *text, uint8_t *digest)
{
	if (strncasecmp(text, "sha256:", 7) == 0)
		text += 7;
	for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++, text += 2) {
		text += i && *text == ':';

		int high = OPENSSL_hexchar2int((unsigned char)text[0]);
		int low = high < 0 ? -1 : OPENSSL_hexchar2int((unsigned char)text[1]);

		if (low < 0)
			return false;
		digest[i] = (uint8_t)(high << 4 | low);
	}
	return !*text;
}

bool tls_check_options(const struct transport_options *options, struct error *err)
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (options->tls_ca && options->tls_fingerprint)
		return error_set(err, "give --tls-ca or --tls-fingerprint, not both");
	if (options->tls_fingerprint && !parse_fingerprint(options->tls_fingerprint, digest))
		return error_set(err, "--tls-fingerprint takes the 64 hexadecimal digits of a "
				      "certificate's SHA-256 digest");
	return true;
}

/* OpenSSL's own socket layer calls write(), which raises SIGPIPE. */
static int bio_result(BIO *bio, ssize_t moved, int direction)
{
	struct tls *tls = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	if (moved < 0 && (errno == EAGAIN || errno == EINTR))
		BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
	else if (moved <= 0)
		tls->socket_error = moved ? errno : EPIPE;
	return (int)moved;
}

static int bio_read(BIO *bio, char *buffer, int size)
{
	const struct tls *tls = BIO_get_data(bio);

	return bio_result(bio, read(tls->fd, buffer, (size_t)size), BIO_FLAGS_READ);
}

static int bio_write(BIO *bio, const char *data, int size)
{
	const struct tls *tls = BIO_get_data(bio);

	return bio_result(bio, socket_send(tls->fd, data, (size_t)size), BIO_FLAGS_WRITE);
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

static const char *library_reason(void)
{
	unsigned long code = ERR_peek_error();
	const char *reason = ERR_GET_LIB(code) == ERR_LIB_SYS ? strerror(ERR_GET_REASON(code)) :
								ERR_reason_error_string(code);

	ERR_clear_error();
	return reason ? reason : "unknown error";
}

static int verify(X509_STORE_CTX *store, void *context)
{
	struct tls *tls = context;

	if (!X509_digest(X509_STORE_CTX_get0_cert(store), EVP_sha256(), tls->shown, NULL))
		return 0;
	if (!tls->pinned)
		return X509_verify_cert(store) > 0;
	if (memcmp(tls->shown, tls->pin, sizeof tls->pin) == 0)
		return 1;
	X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_REJECTED);
	return 0;
}

static bool make_context(struct tls *tls, const struct transport_options *options,
			 struct error *err)
{
	tls->context = SSL_CTX_new(TLS_client_method());
	if (!tls->context || !SSL_CTX_set_min_proto_version(tls->context, TLS1_2_VERSION))
		return error_set(err, "cannot set up TLS: %s", library_reason());
	SSL_CTX_set_options(tls->context, SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_mode(tls->context,
			 SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
	SSL_CTX_set_verify(tls->context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_cert_verify_callback(tls->context, verify, tls);
	tls->pinned = options->tls_fingerprint;
	if (tls->pinned)
		return parse_fingerprint(options->tls_fingerprint, tls->pin) ||
		       error_set(err, "bad fingerprint");
	if (options->tls_ca ? SSL_CTX_load_verify_locations(tls->context, options->tls_ca, NULL) :
			      SSL_CTX_set_default_verify_paths(tls->context))
		return true;
	return error_set(err, "cannot read certificates from %s: %s",
			 options->tls_ca ? options->tls_ca : "the system's store",
			 library_reason());
}

static bool expect_host(SSL *connection, const char *host)
{
	SSL_set_hostflags(connection, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host) ||
	       (SSL_set1_host(connection, host) && SSL_set_tlsext_host_name(connection, host));
}

static bool make_connection(struct tls *tls, const char *host, struct error *err)
{
	BIO *bio = NULL;

	tls->connection = SSL_new(tls->context);
	tls->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "perfd");
	if (tls->connection && tls->method && expect_host(tls->connection, host)) {
		BIO_meth_set_read(tls->method, bio_read);
		BIO_meth_set_write(tls->method, bio_write);
		BIO_meth_set_ctrl(tls->method, bio_control);
		bio = BIO_new(tls->method);
	}
	if (!bio)
		return error_set(err, "cannot set up TLS: %s", library_reason());
	BIO_set_data(bio, tls);
	BIO_set_init(bio, 1);
	SSL_set_bio(tls->connection, bio, bio);
	return true;
}

static bool explain_refusal(const struct tls *tls, const char *host, struct error *err)
{
	AUTO(bytes_deinit) struct bytes shown = { 0 };
	long result = SSL_get_verify_result(tls->connection);
	const char *reason = library_reason();

	for (size_t i = 0; i < sizeof tls->shown; i++)
		bytes_printf(&shown, "%02x", tls->shown[i]);
	if (result == X509_V_OK)
		return error_set(err,
				 "the TLS handshake failed (%s): does perfd listen on tls: there?",
				 tls->socket_error ? "the connection was closed" : reason);
	if (tls->pinned)
		return error_set(err, "its certificate has the fingerprint %s, not the pinned one",
				 bytes_string(&shown));
	if (result == X509_V_ERR_HOSTNAME_MISMATCH || result == X509_V_ERR_IP_ADDRESS_MISMATCH)
		return error_set(err,
				 "its certificate is not for %s: use a name that it lists, or "
				 "--tls-fingerprint",
				 host);
	return error_set(err,
			 "its certificate is not trusted (%s): give --tls-ca FILE, or check on the "
			 "device that the fingerprint is %s and give that to --tls-fingerprint",
			 X509_verify_cert_error_string(result), bytes_string(&shown));
}

static bool shake_hands(struct tls *tls, const char *host, const struct transport_options *options,
			struct error *err)
{
	uint64_t deadline = monotonic_ns() + HANDSHAKE_TIMEOUT_NS;

	for (;;) {
		ERR_clear_error();

		int need = SSL_get_error(tls->connection, SSL_connect(tls->connection));

		if (need == SSL_ERROR_NONE)
			return true;
		if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
			return explain_refusal(tls, host, err);
		if (!socket_wait(tls->fd, need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline,
				 options, err))
			return error_prefix(err, "TLS handshake");
	}
}

struct tls *tls_new(int fd, const char *host, const struct transport_options *options,
		    struct error *err)
{
	struct tls *tls = NEW(struct tls);

	tls->fd = fd;
	if (make_context(tls, options, err) && make_connection(tls, host, err) &&
	    shake_hands(tls, host, options, err))
		return tls;
	tls_free(tls);
	return NULL;
}

void tls_free(struct tls *tls)
{
	if (!tls)
		return;
	if (tls->connection && SSL_is_init_finished(tls->connection) && !tls->socket_error)
		SSL_shutdown(tls->connection);
	SSL_free(tls->connection);
	SSL_CTX_free(tls->context);
	BIO_meth_free(tls->method);
	ERR_clear_error();
	free(tls);
}

static ssize_t as_system_call(struct tls *tls, int moved)
{
	int outcome = SSL_get_error(tls->connection, moved);

	if (outcome == SSL_ERROR_NONE)
		return moved;
	if (outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE) {
		errno = EAGAIN;
		return -1;
	}
	if (!tls->socket_error)
		tls->socket_error = outcome == SSL_ERROR_ZERO_RETURN ? EPIPE : EBADMSG;
	ERR_clear_error();
	errno = tls->socket_error;
	return -1;
}

ssize_t tls_read(struct tls *tls, void *buffer, size_t size)
{
	ERR_clear_error();
	return as_system_call(tls, SSL_read(tls->connection, buffer, (int)MIN(size, INT_MAX)));
}

ssize_t tls_write(struct tls *tls, const void *data, size_t size)
{
	ERR_clear_error();
	return as_system_call(tls, SSL_write(tls->connection, data, (int)MIN(size, INT_MAX)));
}

#else

bool tls_check_options(const struct transport_options *options, struct error *err)
{
	return error_set(err, "this build has no TLS: use ssh:, or rebuild with -Dtls=enabled");
}

struct tls *tls_new(int fd, const char *host, const struct transport_options *options,
		    struct error *err)
{
	tls_check_options(options, err);
	return NULL;
}

void tls_free(struct tls *tls)
{
}

ssize_t tls_read(struct tls *tls, void *buffer, size_t size)
{
	errno = ENOTSUP;
	return -1;
}

ssize_t tls_write(struct tls *tls, const void *data, size_t size)
{
	errno = ENOTSUP;
	return -1;
}

#endif
