#include "client/link/transport_options.h"

#define FIELD(name) offsetof(struct transport_options, name)

const struct option_spec transport_option_specs[] = {
	{ "--device", "ADDR", option_string, FIELD(device),
	  "unix:PATH, unix:@NAME, tcp:HOST:PORT, tls:HOST:PORT, adb:[SERIAL] or ssh:[USER@]HOST "
	  "(default: $PERFD_DEVICE, else a private daemon on this machine)" },
	{ "--token-file", "FILE", option_string, FIELD(token_file),
	  "the token for tcp: and tls: (default: $PERFD_TOKEN_FILE)" },
	{ "--tls-ca", "FILE", option_string, FIELD(tls_ca),
	  "the certificates to trust for tls: (default: the system's)" },
	{ "--tls-fingerprint", "SHA256", option_string, FIELD(tls_fingerprint),
	  "trust the one certificate that has this fingerprint" },
	{ "--sudo", NULL, option_flag, FIELD(sudo), "with ssh:, start perfd through sudo" },
	{ 0 },
};

static const char *given_or_environment(const char *given, const char *variable)
{
	const char *value = given ? given : getenv(variable);

	return value && *value ? value : NULL;
}

void transport_options_complete(struct transport_options *options)
{
	options->device = given_or_environment(options->device, "PERFD_DEVICE");
	options->token_file = given_or_environment(options->token_file, "PERFD_TOKEN_FILE");
}
