#include "daemon/worker/monitor_client.h"

#include <errno.h>
#include <stdio.h>

#include "common/base/io.h"

void monitor_answer_deinit(struct monitor_answer *answer)
{
	bytes_deinit(&answer->data);
	descriptors_close(&answer->descriptors);
}

bool monitor_call_with(struct monitor_client *client, const struct monitor_request *request,
		       const void *payload, size_t payload_size, struct monitor_answer *answer,
		       struct error *err)
{
	const struct channel *channel = &client->channel;
	struct monitor_reply reply;

	if (request->call == CALL_START && client->has_started)
		return error_code(err, EINVAL, "this connection has had its one capture");
	pthread_mutex_lock(&client->turn);

	bool answered = (channel_send_request(channel, request) &&
			 channel_send(channel, payload, payload_size, NULL) &&
			 channel_receive_reply(channel, &reply, &answer->descriptors)) ||
			error_errno(err, "the daemon's monitor gave no answer");

	if (answered && !reply.failed)
		bytes_add(&answer->data, channel->window, reply.window_size);
	pthread_mutex_unlock(&client->turn);
	if (!answered)
		return false;
	if (request->call == CALL_START && !reply.failed)
		client->has_started = true;
	memcpy(answer->value, reply.value, sizeof answer->value);
	return !reply.failed || error_code(err, reply.error.code, "%s", reply.error.text);
}

bool monitor_call(struct monitor_client *client, const struct monitor_request *request,
		  struct monitor_answer *answer, struct error *err)
{
	return monitor_call_with(client, request, NULL, 0, answer, err);
}

bool monitor_ask(struct monitor_client *client, const struct monitor_request *request, void *out,
		 size_t size, struct error *err)
{
	MONITOR_ANSWER(answer);

	if (!monitor_call(client, request, &answer, err))
		return false;

	struct cursor data = bytes_cursor(&answer.data);

	return !size || cursor_copy(&data, out, size) ||
	       error_code(err, EBADMSG, "the monitor's answer is too short");
}

int monitor_open(struct monitor_client *client, const struct monitor_request *request,
		 struct error *err)
{
	MONITOR_ANSWER(answer);

	if (!monitor_call(client, request, &answer, err) || !answer.descriptors.count)
		return -1;
	return take_fd(&answer.descriptors.fds[0]);
}

bool monitor_read_memory(struct monitor_client *client, uint32_t pid, uint64_t address, size_t size,
			 struct bytes *out)
{
	struct monitor_request request = { CALL_READ_MEMORY, .pid = pid, .address = address,
					   .size = size };

	out->size = 0;

	struct monitor_answer answer = { .data = *out };
	bool was_read = monitor_call(client, &request, &answer, NULL);

	*out = answer.data;
	return was_read;
}

void monitor_request_set_text(struct monitor_request *request, const char *text)
{
	snprintf(request->text, sizeof request->text, "%s", text);
}
