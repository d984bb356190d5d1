#include "client/fleet/http_client.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>

#include "config.h"

#ifdef __APPLE__
#define LIBRARY "libcurl.4.dylib"
#else
#define LIBRARY "libcurl.so.4"
#endif

struct http_client {
	const struct transport_options *where;
	CURL *handle;
	char failure[CURL_ERROR_SIZE];

	CURL *(*init)(void);
	CURLcode (*set)(CURL *, CURLoption, ...);
	CURLcode (*perform)(CURL *);
	CURLcode (*get)(CURL *, CURLINFO, ...);
	void (*cleanup)(CURL *);
};

#define LOAD(field, name) ((client->field = (__typeof__(client->field))dlsym(library, name)))

static bool load_functions(struct http_client *client)
{
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

	return library && LOAD(init, "curl_easy_init") && LOAD(set, "curl_easy_setopt") &&
	       LOAD(perform, "curl_easy_perform") && LOAD(get, "curl_easy_getinfo") &&
	       LOAD(cleanup, "curl_easy_cleanup");
}

static size_t keep_answer(char *data, size_t size, size_t count, void *context)
{
	struct http_answer *answer = context;
	size_t kept = strlen(answer->body);

	memcpy(answer->body + kept, data, MIN(size * count, sizeof answer->body - 1 - kept));
	return size * count;
}

static int is_cancelled(void *context, curl_off_t to_receive, curl_off_t received,
			curl_off_t to_send, curl_off_t sent)
{
	const struct transport_options *where = ((struct http_client *)context)->where;

	/* Once all is sent, only the answer tells whether it has to be sent again. */
	return (!to_send || sent < to_send) && where->cancelled && where->cancelled(where->context);
}

struct http_client *http_client_new(const struct transport_options *where, struct error *err)
{
	AUTO_FREE struct http_client *client = NEW(struct http_client);

	if (!load_functions(client) || !(client->handle = client->init())) {
		error_format(err, 0, "cannot load " LIBRARY "; install libcurl (Debian: libcurl4)");
		return NULL;
	}
	client->where = where;
	client->set(client->handle, CURLOPT_NOSIGNAL, 1L);
	client->set(client->handle, CURLOPT_USERAGENT, "perfc/" PERFD_VERSION);
	client->set(client->handle, CURLOPT_ERRORBUFFER, client->failure);
	client->set(client->handle, CURLOPT_WRITEFUNCTION, keep_answer);
	client->set(client->handle, CURLOPT_NOPROGRESS, 0L);
	client->set(client->handle, CURLOPT_XFERINFOFUNCTION, is_cancelled);
	client->set(client->handle, CURLOPT_XFERINFODATA, client);
	return TAKE(client);
}

void http_client_free(struct http_client *client)
{
	if (client)
		client->cleanup(client->handle);
	free(client);
}

static int errno_of(CURLcode code)
{
	switch (code) {
	case CURLE_ABORTED_BY_CALLBACK:
		return ECANCELED;
	case CURLE_UNSUPPORTED_PROTOCOL:
	case CURLE_URL_MALFORMAT:
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return EINVAL;
	default:
		return EAGAIN;
	}
}

bool http_client_post(struct http_client *client, const struct http_post *post,
		      struct http_answer *answer, struct error *err)
{
	size_t count = post->headers->count;
	AUTO_FREE struct curl_slist *headers = xcalloc(count + 1, sizeof *headers);
	CURLcode code;

	/* The last one spares a round trip for "100 Continue". */
	for (size_t i = 0; i < count; i++)
		headers[i] =
			(struct curl_slist){ (char *)post->headers->items[i], &headers[i + 1] };
	headers[count].data = "Expect:";
	*answer = (struct http_answer){ 0 };
	client->set(client->handle, CURLOPT_URL, post->url);
	client->set(client->handle, CURLOPT_HTTPHEADER, headers);
	client->set(client->handle, CURLOPT_USERPWD, post->user_and_password);
	client->set(client->handle, CURLOPT_POSTFIELDS, post->body->data);
	client->set(client->handle, CURLOPT_POSTFIELDSIZE, (long)post->body->size);
	client->set(client->handle, CURLOPT_TIMEOUT_MS, post->timeout_ms);
	client->set(client->handle, CURLOPT_WRITEDATA, answer);
	if (post->ca_file) {
		client->set(client->handle, CURLOPT_CAINFO, post->ca_file);
		client->set(client->handle, CURLOPT_CAPATH, NULL);
	}
	code = client->perform(client->handle);
	if (code != CURLE_OK)
		return error_code(err, errno_of(code), "%s",
				  *client->failure ? client->failure : "the request failed");
	client->get(client->handle, CURLINFO_RESPONSE_CODE, &answer->status);
	return true;
}
