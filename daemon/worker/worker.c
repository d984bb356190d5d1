#include "daemon/worker/worker.h"

#include <malloc.h>
#include <sys/resource.h>

#include "daemon/worker/sandbox.h"
#include "daemon/worker/session.h"
#include "daemon/worker/spool/detached.h"

/* The sanitizers open files and trace threads to make their reports. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define FILTERS_CALLS false
#else
#define FILTERS_CALLS true
#endif

static void tune_process(void)
{
	struct rlimit descriptors;

	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
		descriptors.rlim_cur = descriptors.rlim_max;
		setrlimit(RLIMIT_NOFILE, &descriptors);
	}
#ifdef M_MMAP_THRESHOLD
	/* Left alone, the threshold rises and freed unwind tables never go back to the system. */
	mallopt(M_MMAP_THRESHOLD, 128 * KIB);
#endif
}

static struct event_base *new_event_loop(void)
{
	struct event_config *config = event_config_new();
	struct event_base *base = NULL;

	if (config && event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV) == 0)
		base = event_base_new_with_config(config);
	if (config)
		event_config_free(config);
	return base;
}

bool worker_run(const struct connection *connection, struct channel channel, pid_t monitor,
		struct error *err)
{
	struct event_base *base = new_event_loop();

	if (!base)
		return error_set(err, "cannot make an event loop");
	tune_process();

	bool served = sandbox_drop_privileges(monitor, err) &&
		      (!FILTERS_CALLS || sandbox_filter_calls(err));

	if (served && connection)
		served = session_run(base, connection, channel, err);
	else if (served)
		detached_run(base, channel);
	event_base_free(base);
	return served;
}
