#include "common/wire/address.h"

#include <stdio.h>

#include "common/base/text.h"

static bool parse_unix(const char *name, struct address *address, struct error *err)
{
	size_t length = strlen(name), limit = sizeof((struct sockaddr_un){ 0 }).sun_path - 1;

	if (length == (name[0] == '@'))
		return error_set(err, "the socket's name is missing");
	if (length > limit)
		return error_set(err, "a socket's name has at most %zu bytes", limit);
	memcpy(address->name, name, length + 1);
	return true;
}

static bool parse_host_and_port(const char *text, struct address *address, struct error *err)
{
	const char *colon = strrchr(text, ':');
	uint32_t port;

	if (!colon || colon == text)
		return error_set(err, "it needs a host and a port, as in 127.0.0.1:7373");
	if (!parse_u32(colon + 1, &port) || port > UINT16_MAX)
		return error_set(err, "the port must be a number up to 65535");

	bool bracketed = text[0] == '[' && colon[-1] == ']';
	size_t length = (size_t)(colon - text) - (bracketed ? 2 : 0);

	if (length >= sizeof address->name)
		return error_set(err, "the host's name is too long");
	memcpy(address->name, text + bracketed, length);
	snprintf(address->port, sizeof address->port, "%u", (uint16_t)port);
	return true;
}

bool address_parse(const char *text, struct address *address, struct error *err)
{
	const char *rest;
	bool parsed;

	*address = (struct address){ 0 };
	if ((rest = text_after(text, "unix:"))) {
		parsed = parse_unix(rest, address, err);
	} else if ((rest = text_after(text, "tcp:")) || (rest = text_after(text, "tls:"))) {
		address->kind = text_after(text, "tls:") ? ADDRESS_TLS : ADDRESS_TCP;
		parsed = parse_host_and_port(rest, address, err);
	} else {
		parsed =
			error_set(err, "use unix:PATH, unix:@NAME, tcp:HOST:PORT or tls:HOST:PORT");
	}
	return parsed || error_prefix(err, "bad address '%s'", text);
}

socklen_t address_to_unix(const struct address *address, struct sockaddr_un *out)
{
	size_t length = strlen(address->name);
	bool abstract = address->name[0] == '@';

	*out = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(out->sun_path + abstract, address->name + abstract, length - abstract);
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length + !abstract);
}
