#include "client/fleet/access.h"

#include <arpa/inet.h>
#include <strings.h>

#include "client/fleet/secret.h"
#include "common/base/text.h"

static const char *after_scheme(const char *authorization, const char *scheme)
{
	size_t length = strlen(scheme);

	if (!authorization || strncasecmp(authorization, scheme, length) != 0 ||
	    authorization[length] != ' ')
		return NULL;
	return authorization + length + strspn(authorization + length, " ");
}

/* Up to the padding, or to anything else that is not of the alphabet. */
static void decode_base64(const char *text, struct bytes *out)
{
	static const char alphabet[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	unsigned bits = 0, count = 0;

	for (const char *digit; *text && (digit = strchr(alphabet, *text)); text++) {
		bits = bits << 6 | (unsigned)(digit - alphabet);
		count += 6;
		if (count >= 8) {
			count -= 8;
			bytes_u8(out, (uint8_t)(bits >> count));
		}
	}
}

static bool has_token(const char *token, const struct credentials *given)
{
	const char *bearer = after_scheme(given->authorization, "Bearer");
	const char *basic = after_scheme(given->authorization, "Basic");
	AUTO(bytes_deinit) struct bytes pair = { 0 };

	decode_base64(basic ? basic : "", &pair);

	const char *colon = strchr(bytes_string(&pair), ':');

	return (bearer && secret_matches(token, bearer)) ||
	       (colon && secret_matches(token, colon + 1)) ||
	       (given->query_token && secret_matches(token, given->query_token));
}

/*
 * A web page can have its own name resolve to this machine, and so read from a server that asks for
 * nothing. The browser still sends that name. It cannot do so with an address.
 */
static bool is_own_host(const struct access_rules *rules, const char *header)
{
	bool in_brackets = *header == '[';
	const char *start = header + in_brackets;
	AUTO_FREE char *name = xstrndup(start, strcspn(start, in_brackets ? "]" : ":"));
	struct in6_addr address;

	VEC_FOR_EACH (host, &rules->hosts) {
		if (strcasecmp(name, *host) == 0)
			return true;
	}
	return strcasecmp(name, "localhost") == 0 ||
	       inet_pton(in_brackets ? AF_INET6 : AF_INET, name, &address) == 1;
}

enum access access_check(const struct access_rules *rules, const struct credentials *given)
{
	if (rules->token)
		return has_token(rules->token, given) ? ACCESS_GRANTED : ACCESS_NEEDS_TOKEN;
	return given->host && is_own_host(rules, given->host) ? ACCESS_GRANTED :
								ACCESS_FOREIGN_HOST;
}
