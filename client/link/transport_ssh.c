/*
 * ssh:HOST. One login does everything, so that a password is asked for once: a fixed script finds
 * or receives the daemon, and then becomes it, or a relay to the one that listens there.
 */
#include <errno.h>
#include <poll.h>

#include "client/link/transport_internal.h"
#include "client/link/transport_programs.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/wire/address.h"

#define STALL_TIMEOUT_NS (60 * NS_PER_SECOND)

/*
 * The login shell may be csh or fish, so this is one line with no single quote, backslash or
 * exclamation mark. Nothing that a user typed is in it. A copy gets its name only once it is
 * whole, in a directory that no other user can enter.
 */
/* clang-format off */
#define REMOTE_COMMAND(start)                                                                 \
	"exec sh -c '"                                                                        \
	"mark() { echo; echo " SETUP_MARK "$*; }; "                                           \
	"receive() ( "                                                                        \
		"part=$(mktemp \"$perfd.XXXXXX\") || exit; "                                  \
		"discard() { rm -f \"$part\"; }; trap discard EXIT; trap exit HUP PIPE TERM; "\
		"mark send; head -c \"$size\" >\"$part\" && "                                 \
		"[ $(wc -c <\"$part\") -eq \"$size\" ] && "                                   \
		"chmod 755 \"$part\" && mv -f \"$part\" \"$perfd\" || exit; "                 \
		"for old in \"$dir\"/" COPY_PREFIX "*; do "                                   \
			"case $old in \"$perfd\"*) ;; *) rm -f \"$old\";; esac; "             \
		"done ); "                                                                    \
	"perfd=$(command -v perfd) || { "                                                     \
		"mark machine=$(uname -m); read -r name size || exit; "                       \
		"dir=${XDG_CACHE_HOME:-$HOME/.cache}/perfd/daemons; perfd=$dir/$name; "       \
		"mkdir -p \"$dir\" && chmod 700 \"$dir\" || exit; "                           \
		"[ -O \"$dir\" ] || { echo \"$dir belongs to another user\" >&2; exit 1; }; " \
		"[ -f \"$perfd\" ] || receive || exit; }; "                                   \
	"mark ready; exec " start "'"
/* clang-format on */

static const char as_user[] = REMOTE_COMMAND("\"$perfd\" --stdio");
static const char as_root[] = REMOTE_COMMAND("sudo -n \"$perfd\" --stdio --allow-launch $(id -u)");
static const char relay_as_user[] = REMOTE_COMMAND("\"$perfd\" --relay " DEFAULT_ADDRESS);
static const char relay_as_root[] = REMOTE_COMMAND("sudo -n \"$perfd\" --relay " DEFAULT_ADDRESS);

static const char *remote_command(const struct transport_options *options)
{
	if (options->wants_history)
		return options->sudo ? relay_as_root : relay_as_user;
	return options->sudo ? as_root : as_user;
}

bool ssh_check_destination(const char *destination, struct error *err)
{
	/* ssh pastes the names into a ProxyCommand, which a shell runs. */
	static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789._-@:%+,=[]";
	const char *after_slashes = text_after(destination, "//");
	const char *names = after_slashes ? after_slashes : destination;

	if (*names && *names != '-' && !strstr(names, "@-") && !text_ends_with(names, "@") &&
	    !names[strspn(names, allowed)])
		return true;
	return error_set(err, "bad address 'ssh:%s': use ssh:[USER@]HOST or ssh://[USER@]HOST:PORT",
			 destination);
}

static bool send_all(struct transport *transport, const uint8_t *data, size_t size,
		     struct error *err)
{
	while (size) {
		if (!child_wait_stream(&transport->child, transport->fd, POLLOUT,
				       monotonic_ns() + STALL_TIMEOUT_NS, &transport->options, err))
			return false;

		ssize_t sent = transport_write(transport, data, size, err);

		if (sent < 0)
			return false;
		data += sent;
		size -= (size_t)sent;
	}
	return true;
}

static bool expect_ready(const char *mark, struct error *err)
{
	return mark && (text_equal(mark, "ready") ||
			error_set(err, "the device answered '%s' while starting perfd", mark));
}

static bool offer_daemon(struct transport *transport, const char *machine, struct error *err)
{
	AUTO(device_daemon_deinit) struct device_daemon daemon = { 0 };

	if (!device_daemon_init(&daemon, machine, true, err))
		return false;

	AUTO_FREE char *offer = xasprintf("%s %zu\n", daemon.name, daemon.content.size);

	if (!send_all(transport, (const uint8_t *)offer, strlen(offer), err))
		return false;

	AUTO_FREE char *answer = transport_await_mark(transport, err);

	if (!answer || !text_equal(answer, "send"))
		return expect_ready(answer, err);
	transport_notice(&transport->options, "copying %s to the device", daemon.path);
	if (!send_all(transport, daemon.content.data, daemon.content.size, err))
		return error_prefix(err, "cannot copy perfd to the device");

	AUTO_FREE char *last = transport_await_mark(transport, err);

	return expect_ready(last, err) || error_prefix(err, "cannot copy perfd to the device");
}

bool ssh_open(struct transport *transport, const char *destination, struct error *err)
{
	AUTO_FREE char *ssh = program_on_path("ssh");

	if (!ssh)
		return error_code(err, ENOENT, "ssh is not on PATH: install an OpenSSH client");

	/* clang-format off */
	const char *argv[] = {
		ssh, "-T", "-a", "-x", "-e", "none",
		"-o", "ClearAllForwardings=yes", "-o", "PermitLocalCommand=no",
		"-o", "RemoteCommand=none",
		"--", text_after(destination, "//") ? transport->options.device : destination,
		remote_command(&transport->options), NULL
	};
	/* clang-format on */

	transport->child_name = "ssh";
	transport->fd = child_start(&transport->child, argv, CHILD_MAY_PROMPT, err);
	if (transport->fd < 0)
		return false;

	AUTO_FREE char *mark = transport_await_mark(transport, err);

	if (!mark)
		return error_prefix(err, "cannot log in to %s", transport->options.device);

	/* Such as a host key that was just accepted. */
	AUTO_FREE char *warnings = child_take_errors(&transport->child);
	const char *machine = text_after(mark, "machine=");

	if (*warnings)
		transport_notice(&transport->options, "ssh: %s", warnings);
	return machine ? offer_daemon(transport, machine, err) : expect_ready(mark, err);
}
