#include "daemon/worker/command_output.h"

#include <errno.h>
#include <unistd.h>

#include "common/base/io.h"

/* As much as a pipe holds, so that one read empties it. */
#define PIECE_SIZE (64 * KIB)

static void close_stream(struct event **stream)
{
	if (*stream) {
		AUTO_CLOSE int fd = event_get_fd(*stream);

		event_free(TAKE(*stream));
	}
}

static void pass_on(struct command_output *output, size_t which)
{
	struct event *stream = output->streams[which];
	Perfd__Output message = PERFD__OUTPUT__INIT;

	if (!stream || output->sink->is_full(output->sink))
		return;

	AUTO_FREE uint8_t *piece = xmalloc(PIECE_SIZE);
	ssize_t size = read(event_get_fd(stream), piece, PIECE_SIZE);

	if (size > 0) {
		message.is_stderr = which == 1;
		message.data = (ProtobufCBinaryData){ (size_t)size, piece };
		SINK_SEND(output->sink, 0, OUTPUT, output, &message);
	}
	if (size > 0 || (size < 0 && errno == EAGAIN))
		event_add(stream, NULL);
	else
		close_stream(&output->streams[which]);
}

void command_output_poll(struct command_output *output)
{
	pass_on(output, 0);
	pass_on(output, 1);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
	command_output_poll(context);
}

bool command_output_open(struct command_output *output, struct event_base *base,
			 struct monitor_client *monitor, struct sink *sink, struct error *err)
{
	MONITOR_ANSWER(answer);

	if (!monitor_call(monitor, &(struct monitor_request){ CALL_TAKE_COMMAND_OUTPUT }, &answer,
			  err))
		return false;
	output->sink = sink;
	for (size_t i = 0; i < ARRAY_SIZE(output->streams); i++) {
		int fd = take_fd(&answer.descriptors.fds[i]);

		output->streams[i] = event_new(base, fd, EV_READ, on_readable, output);
		if (!output->streams[i] || !set_nonblocking(fd) ||
		    event_add(output->streams[i], NULL) < 0)
			return error_set(err, "cannot read the command's output");
	}
	return true;
}

void command_output_deinit(struct command_output *output)
{
	close_stream(&output->streams[0]);
	close_stream(&output->streams[1]);
}
