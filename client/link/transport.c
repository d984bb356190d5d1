#include "client/link/transport.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "client/link/transport_internal.h"
#include "client/link/transport_programs.h"
#include "common/base/clock.h"
#include "common/base/io.h"
#include "common/base/text.h"

#define EXIT_PATIENCE_NS (2 * NS_PER_SECOND)

void transport_notice(const struct transport_options *options, const char *format, ...)
{
	char text[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);
	if (options->notice)
		options->notice(options->context, text);
}

bool transport_options_check(const struct transport_options *options, struct error *err)
{
	struct address address;

	return !options->device || address_parse(options->device, &address, err);
}

static bool open_private(struct transport *transport, struct error *err)
{
	AUTO_FREE char *daemon = find_own_daemon(err);

	if (!daemon)
		return false;
	transport->child_name = "perfd";
	transport->fd = child_start(&transport->child, (const char *[]){ daemon, "--stdio", NULL },
				    CHILD_DETACHED, err);
	return transport->fd >= 0;
}

static bool explain_unreachable(const char *device, const struct error *cause, struct error *err)
{
	switch (cause->code) {
	case ENOENT:
	case ECONNREFUSED:
		return error_code(err, cause->code,
				  "no perfd is listening on %s (%s): start one there with "
				  "'perfd --listen ADDR', or check the address",
				  device, cause->text);
	case EACCES:
		return error_code(err, cause->code,
				  "cannot connect to %s: %s; join the group that owns the socket",
				  device, cause->text);
	default:
		return error_code(err, cause->code, "cannot connect to %s: %s", device,
				  cause->text);
	}
}

static bool open_socket(struct transport *transport, struct error *err)
{
	const char *device = transport->options.device;
	struct address address;
	struct error cause;

	if (!address_parse(device, &address, err))
		return false;
	transport->remote = address.kind != ADDRESS_UNIX;
	transport->fd = socket_connect(&address, &transport->options, &cause);
	return transport->fd >= 0 || explain_unreachable(device, &cause, err);
}

struct transport *transport_open(const struct transport_options *options, struct error *err)
{
	if (!transport_options_check(options, err))
		return NULL;

	struct transport *transport = NEW(struct transport);

	*transport = (struct transport){ .options = *options, .fd = -1, .child = CHILD_NONE };
	if (options->device ? open_socket(transport, err) : open_private(transport, err))
		return transport;
	transport_close(transport);
	return NULL;
}

void transport_close(struct transport *transport)
{
	if (!transport)
		return;
	/* A process that the caller forked may hold a copy of the descriptor. */
	if (transport->fd >= 0)
		shutdown(transport->fd, SHUT_RDWR);
	close_fd(&transport->fd);
	child_reap(&transport->child, EXIT_PATIENCE_NS);
	child_deinit(&transport->child);
	free(transport);
}

int transport_fd(const struct transport *transport)
{
	return transport->fd;
}

static void explain_child_end(struct transport *transport, struct error *err)
{
	child_reap(&transport->child, EXIT_PATIENCE_NS);

	AUTO_FREE char *said = child_take_errors(&transport->child);
	int status = transport->child.status;

	if (*said)
		error_format(err, EPIPE, "%s ended: %s", transport->child_name, said);
	else if (status > 128 && status < 255)
		error_format(err, EPIPE, "%s was ended by signal %d", transport->child_name,
			     status - 128);
	else
		error_format(err, EPIPE, "%s closed the connection", transport->child_name);
}

/* `code` is errno, or 0 for an orderly end. */
static ssize_t wait_or_end(struct transport *transport, int code, struct error *err)
{
	const char *device = transport->options.device;

	if (code == EAGAIN || code == EINTR)
		return 0;
	if (transport->child_name)
		explain_child_end(transport, err);
	else if (!transport->heard && text_after(device, "tcp:"))
		error_format(err, EPIPE,
			     "%s closed the connection without a word: if that port is forwarded, "
			     "start perfd behind it; if it speaks TLS, use tls:",
			     device);
	else if (code)
		error_format(err, code, "the connection to %s broke: %s", device, strerror(code));
	else
		error_format(err, EPIPE, "%s closed the connection", device);
	return -1;
}

ssize_t transport_read(struct transport *transport, void *buffer, size_t size, struct error *err)
{
	child_collect_errors(&transport->child);

	ssize_t moved = read(transport->fd, buffer, size);

	if (moved <= 0)
		return wait_or_end(transport, moved ? errno : 0, err);
	transport->heard = true;
	return moved;
}

ssize_t transport_write(struct transport *transport, const void *data, size_t size,
			struct error *err)
{
	ssize_t moved = socket_send(transport->fd, data, size);

	return moved >= 0 ? moved : wait_or_end(transport, errno, err);
}

bool transport_is_remote(const struct transport *transport)
{
	return transport->remote;
}

bool transport_is_private(const struct transport *transport)
{
	return !transport->options.device;
}

bool transport_launch_app(struct transport *transport, struct error *err)
{
	return true;
}

char *transport_app_pattern(const char *package)
{
	AUTO(bytes_deinit) struct bytes pattern = { 0 };

	bytes_u8(&pattern, '^');
	for (; *package; package++) {
		if (*package == '.')
			bytes_u8(&pattern, '\\');
		bytes_u8(&pattern, (uint8_t)*package);
	}
	/* An app's other processes are named PACKAGE:NAME. */
	bytes_text(&pattern, "(:.*)?$");
	return xstrdup(bytes_string(&pattern));
}
