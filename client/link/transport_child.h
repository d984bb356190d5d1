/*
 * A program that a transport runs: perfd, ssh or adb. Its standard input and output are one
 * socket, and what it writes to standard error is kept for messages.
 */
#pragma once

#include <sys/types.h>

#include "client/link/transport.h"
#include "common/base/bytes.h"

struct child {
	pid_t pid; /* 0 before the start, and once reaped. */
	int status; /* Once reaped: the exit code, or 128 plus the signal. */
	int errors_fd;
	struct bytes errors; /* The last few kilobytes. */
};

#define CHILD_NONE ((struct child){ .errors_fd = -1 })

/* Either way, a Ctrl-C at the terminal does not end the child. */
enum child_terminal { CHILD_DETACHED, CHILD_MAY_PROMPT };

/* Looks argv[0] up on PATH. Returns our end of the socket, non-blocking, or -1. */
int child_start(struct child *child, const char *const *argv, enum child_terminal terminal,
		struct error *err);
/* Never waits. Call it now and then, or a talkative child would block. */
void child_collect_errors(struct child *child);
/* As socket_wait(), while collecting the child's errors. */
bool child_wait_stream(struct child *child, int fd, short events, uint64_t deadline,
		       const struct transport_options *options, struct error *err);
/* Takes what the child has said so far, as one line that may be empty. The caller frees it. */
char *child_take_errors(struct child *child);
/* Gives the child so long to end by itself, then ends it. */
void child_reap(struct child *child, uint64_t patience_ns);
void child_deinit(struct child *child);

/* The path of a program on PATH, which the caller frees, or NULL. */
char *program_on_path(const char *name);
