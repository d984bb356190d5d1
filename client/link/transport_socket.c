#include "client/link/transport_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/io.h"

#define CONNECT_TIMEOUT_NS (10 * NS_PER_SECOND)
#define CANCEL_CHECK_MS 50

#ifndef SOCK_CLOEXEC
#define SOCK_CLOEXEC 0
#endif
#ifndef MSG_NOSIGNAL
#define MSG_NOSIGNAL 0
#endif

/* Also keeps it off descriptors 0 to 2, which the caller may have closed. */
static bool adopt(int *fd)
{
	if (*fd >= 0 && *fd <= STDERR_FILENO) {
		AUTO_CLOSE int low = *fd;

		*fd = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	}
	if (*fd < 0)
		return false;
#ifdef SO_NOSIGPIPE
	setsockopt(*fd, SOL_SOCKET, SO_NOSIGPIPE, &(int){ 1 }, sizeof(int));
#endif
	return fcntl(*fd, F_SETFD, FD_CLOEXEC) == 0;
}

bool socket_pair(int *ours, int *theirs, struct error *err)
{
	int ends[2] = { -1, -1 };
	bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 &&
		    adopt(&ends[0]) && adopt(&ends[1]) && set_nonblocking(ends[0]);

	*ours = ends[0];
	*theirs = ends[1];
	return made || error_errno(err, "cannot make a socket pair");
}

ssize_t socket_send(int fd, const void *data, size_t size)
{
	return send(fd, data, size, MSG_NOSIGNAL);
}

bool socket_wait(int fd, short events, uint64_t deadline, const struct transport_options *options,
		 struct error *err)
{
	for (;;) {
		if (options->cancelled && options->cancelled(options->context))
			return error_code(err, ECANCELED, "interrupted");

		int ready =
			poll(&(struct pollfd){ .fd = fd, .events = events }, 1, CANCEL_CHECK_MS);

		if (ready > 0)
			return true;
		if (ready < 0 && errno != EINTR)
			return error_errno(err, "cannot wait");
		if (monotonic_ns() >= deadline)
			return error_code(err, ETIMEDOUT, "no answer in time");
	}
}

static bool finish_connecting(int fd, uint64_t deadline, const struct transport_options *options,
			      struct error *err)
{
	int code = errno;

	if (code == EINPROGRESS) {
		if (!socket_wait(fd, POLLOUT, deadline, options, err))
			return false;
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
	}
	return !code || error_code(err, code, "%s", strerror(code));
}

static int connect_to(const struct sockaddr *peer, socklen_t size, uint64_t patience_ns,
		      const struct transport_options *options, struct error *err)
{
	AUTO_CLOSE int fd = socket(peer->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	uint64_t deadline = monotonic_ns() + patience_ns;

	if (!adopt(&fd) || !set_nonblocking(fd)) {
		error_format_errno(err, "cannot make a socket");
		return -1;
	}
	while (connect(fd, peer, size) != 0) {
		/* A Unix socket whose backlog is full gives nothing to poll for. */
		if (errno != EAGAIN || monotonic_ns() >= deadline)
			return finish_connecting(fd, deadline, options, err) ? take_fd(&fd) : -1;
		poll(NULL, 0, 10);
	}
	return take_fd(&fd);
}

static int connect_host(const struct address *address, const struct transport_options *options,
			struct error *err)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV }, *list;
	int code = getaddrinfo(address->name, address->port, &hints, &list), fd = -1;

	if (code) {
		error_format(err, 0, "cannot find the host %s: %s", address->name,
			     gai_strerror(code));
		return -1;
	}
	for (const struct addrinfo *each = list; each && fd < 0; each = each->ai_next)
		fd = connect_to(each->ai_addr, each->ai_addrlen,
				CONNECT_TIMEOUT_NS / (each->ai_next ? 3 : 1), options, err);
	freeaddrinfo(list);
	/* Pause and resume are small and must not wait for company. */
	if (fd >= 0)
		setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	return fd;
}

int socket_connect(const struct address *address, const struct transport_options *options,
		   struct error *err)
{
	struct sockaddr_un peer;

	if (address->kind != ADDRESS_UNIX)
		return connect_host(address, options, err);

	socklen_t size = address_to_unix(address, &peer);

	return connect_to((const struct sockaddr *)&peer, size, CONNECT_TIMEOUT_NS, options, err);
}
