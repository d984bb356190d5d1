#include "client/lib/capture/pump.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "client/link/transport_socket.h"
#include "common/base/clock.h"
#include "common/base/io.h"

static void name_this_thread(void)
{
#ifdef __APPLE__
	pthread_setname_np(PUMP_THREAD_NAME);
#else
	pthread_setname_np(pthread_self(), PUMP_THREAD_NAME);
#endif
}

static void wait_unlocked(struct pump *pump)
{
	struct pollfd fds[1 + LINK_POLL_FDS] = { { .fd = pump->thread_fd, .events = POLLIN } };
	int timeout_ms = recording_poll(pump->recording, fds + 1);
	char wakes[256];

	pthread_mutex_unlock(&pump->lock);
	if (poll(fds, ARRAY_SIZE(fds), timeout_ms) > 0 && fds[0].revents)
		recv(pump->thread_fd, wakes, sizeof wakes, 0);
	pthread_mutex_lock(&pump->lock);
	/* A mutex is not fair, and a flood of samples must not delay a pause. */
	while (pump->wanted)
		pthread_cond_wait(&pump->turn, &pump->lock);
}

static void *run(void *argument)
{
	struct pump *pump = argument;

	name_this_thread();
	pthread_mutex_lock(&pump->lock);
	while (!pump->leave && recording_pump(pump->recording))
		wait_unlocked(pump);
	pthread_mutex_unlock(&pump->lock);
	socket_send(pump->thread_fd, "", 1);
	return NULL;
}

static void pump_deinit(struct pump *pump)
{
	pthread_cond_destroy(&pump->turn);
	pthread_mutex_destroy(&pump->lock);
	close_fd(&pump->caller_fd);
	close_fd(&pump->thread_fd);
	pump->recording = NULL;
}

bool pump_start(struct pump *pump, struct recording *recording, struct error *err)
{
	sigset_t all, before;

	*pump = (struct pump){ .recording = recording };
	pthread_mutex_init(&pump->lock, NULL);
	pthread_cond_init(&pump->turn, NULL);
	if (!socket_pair(&pump->caller_fd, &pump->thread_fd, err)) {
		pump_deinit(pump);
		return false;
	}
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int code = pthread_create(&pump->thread, NULL, run, pump);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code)
		pump_deinit(pump);
	return !code || error_code(err, code, "cannot start a thread: %s", strerror(code));
}

void pump_stop(struct pump *pump)
{
	if (!pump->recording)
		return;
	pump_hold(pump);
	pump->leave = true;
	pump_release(pump);
	pthread_join(pump->thread, NULL);
	pump_deinit(pump);
}

void pump_hold(struct pump *pump)
{
	if (!pump->recording)
		return;
	pump->wanted = true;
	pthread_mutex_lock(&pump->lock);
}

void pump_release(struct pump *pump)
{
	if (!pump->recording)
		return;
	pump->wanted = false;
	pthread_cond_signal(&pump->turn);
	pthread_mutex_unlock(&pump->lock);
	/* What the thread polls for may have changed. */
	socket_send(pump->caller_fd, "", 1);
}

bool pump_wait(struct pump *pump, int timeout_ms)
{
	struct pollfd ended = { .fd = pump->caller_fd, .events = POLLIN };
	uint64_t deadline = monotonic_ns() + (uint64_t)MAX(timeout_ms, 0) * NS_PER_MS;

	while (pump->recording && poll(&ended, 1, timeout_ms) <= 0) {
		uint64_t now = monotonic_ns();

		if (timeout_ms >= 0 && now >= deadline)
			return false;
		if (timeout_ms >= 0)
			timeout_ms = (int)((deadline - now + NS_PER_MS - 1) / NS_PER_MS);
	}
	return true;
}
