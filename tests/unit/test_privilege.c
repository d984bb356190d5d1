/* The real monitor against a worker that breaks the rules, and the real sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/io.h"
#include "daemon/connection.h"
#include "daemon/monitor/monitor.h"
#include "daemon/worker/monitor_client.h"
#include "daemon/worker/sandbox.h"
#include "tests/unit/unit.h"

struct rig {
	struct monitor_client client;
	pid_t monitor;
	pid_t target;
	pid_t bystander;
};

static pid_t start_idler(void)
{
	pid_t parent = getpid(), pid = fork();

	if (pid == 0) {
		die_with_parent(parent);
		pause();
	}
	return pid;
}

static int start_rig(void **state)
{
	static struct rig rig;
	static struct settings settings = { .token = "secret", .stdio = true };
	struct peer peer = { PEER_NEEDS_TOKEN };
	struct channel monitor_end;
	struct error err;

	rig = (struct rig){ .client.turn = PTHREAD_MUTEX_INITIALIZER,
			    .target = start_idler(),
			    .bystander = start_idler() };
	if (!channel_pair(&monitor_end, &rig.client.channel))
		return -1;
	rig.monitor = fork();
	if (rig.monitor == 0) {
		close(rig.client.channel.fd);
		_exit(!monitor_run(monitor_end, &settings, &peer, getppid(), -1, &err));
	}
	close(monitor_end.fd);
	*state = &rig;
	return 0;
}

static int stop_rig(void **state)
{
	struct rig *rig = *state;

	close(rig->client.channel.fd);
	kill(rig->target, SIGKILL);
	kill(rig->bystander, SIGKILL);
	while (wait(NULL) > 0)
		continue;
	return 0;
}

/* The code of the refusal, or 0. */
static int ask(struct rig *rig, struct monitor_request request, const struct capture_spec *spec)
{
	struct error err;
	MONITOR_ANSWER(answer);

	return monitor_call_with(&rig->client, &request, spec, spec ? sizeof *spec : 0, &answer,
				 &err) ?
		       0 :
		       err.code;
}

static void log_in(struct rig *rig)
{
	assert_int_equal(
		ask(rig, (struct monitor_request){ CALL_AUTHENTICATE, .text = "secret" }, NULL), 0);
}

static struct capture_spec *spec_for(const struct rig *rig)
{
	static struct capture_spec spec;

	spec = (struct capture_spec){ .event_count = 1,
				      .events = { { .type = PERF_TYPE_SOFTWARE,
						    .frequency = 100 } },
				      .pid_count = 1,
				      .pids = { (uint32_t)rig->target },
				      .stack_mode = STACK_MODE_NONE,
				      .clock = CLOCK_MONOTONIC };
	return &spec;
}

static void start_capture(struct rig *rig)
{
	log_in(rig);
	assert_int_equal(ask(rig, (struct monitor_request){ CALL_START }, spec_for(rig)), 0);
}

static void assert_ends_the_monitor(struct rig *rig, struct monitor_request request)
{
	int status;

	assert_int_equal(ask(rig, request, NULL), EPIPE);
	assert_int_equal(waitpid(rig->monitor, &status, 0), rig->monitor);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

static void nothing_comes_before_the_token(void **state)
{
	assert_ends_the_monitor(*state, (struct monitor_request){ CALL_DESCRIBE });
}

static void a_token_gets_one_try(void **state)
{
	struct monitor_request wrong = { CALL_AUTHENTICATE, .text = "secreT" };

	assert_int_equal(ask(*state, wrong, NULL), ERROR_BAD_TOKEN);
	assert_ends_the_monitor(*state,
				(struct monitor_request){ CALL_AUTHENTICATE, .text = "secret" });
}

static void no_process_is_open_before_the_start(void **state)
{
	log_in(*state);
	assert_ends_the_monitor(*state, (struct monitor_request){ CALL_OPEN_MAPS, .pid = 1 });
}

static void the_scope_is_fixed_once(void **state)
{
	struct rig *rig = *state;

	start_capture(rig);
	rig->client.has_started = false;
	assert_ends_the_monitor(rig, (struct monitor_request){ CALL_START });
}

static void an_unknown_call_is_the_last(void **state)
{
	log_in(*state);
	assert_ends_the_monitor(*state, (struct monitor_request){ CALL_COUNT });
}

static void a_malformed_start_is_refused(void **state)
{
	struct monitor_request start = { CALL_START };
	struct capture_spec *spec = spec_for(*state);
	uint32_t *const counts[] = { &spec->event_count, &spec->pid_count,   &spec->tid_count,
				     &spec->text_size,	 &spec->target_kind, &spec->stack_mode,
				     &spec->stack_size,	 &spec->ring_size };

	log_in(*state);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		spec_for(*state);
		*counts[i] = UINT32_MAX;
		assert_int_equal(ask(*state, start, spec), EINVAL);
	}
}

static void calls_outside_the_scope_are_refused(void **state)
{
	static const enum monitor_call calls[] = {
		CALL_OPEN_EVENTS, CALL_OPEN_SIDE_BAND, CALL_LIST_THREADS, CALL_DESCRIBE_PROCESS,
		CALL_OPEN_MAPS,	  CALL_READ_MEMORY,    CALL_READ_SYSCALL,
	};
	struct rig *rig = *state;
	uint32_t inside = (uint32_t)rig->target, outside = (uint32_t)rig->bystander;

	start_capture(rig);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		struct monitor_request request = { calls[i], .pid = inside, .tid = inside,
						   .address = (uintptr_t)calls, .size = 8 };

		assert_int_equal(ask(rig, request, NULL), 0);
		request.pid = request.tid = outside;
		assert_int_equal(ask(rig, request, NULL), EACCES);
	}
	assert_int_equal(ask(rig, (struct monitor_request){ CALL_LIST_PROCESSES }, NULL), EACCES);
	assert_int_equal(
		ask(rig,
		    (struct monitor_request){ CALL_OPEN_EVENTS, .pid = inside, .tid = outside },
		    NULL),
		ESRCH);
	assert_int_equal(
		ask(rig,
		    (struct monitor_request){ CALL_READ_MEMORY, .pid = inside, .size = UINT64_MAX },
		    NULL),
		E2BIG);
}

static int ask_for_file(struct rig *rig, enum monitor_call call, const char *path,
			uint64_t inode_error)
{
	struct monitor_request request = { call, .pid = (uint32_t)rig->target };
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	request.device = status.st_dev;
	request.inode = status.st_ino + inode_error;
	monitor_request_set_text(&request, path);
	return ask(rig, request, NULL);
}

static void a_path_is_only_a_hint(void **state)
{
	AUTO_FREE char *program = realpath("/proc/self/exe", NULL);

	start_capture(*state);
	assert_int_equal(ask_for_file(*state, CALL_OPEN_CODE, program, 0), 0);
	assert_int_equal(ask_for_file(*state, CALL_OPEN_CODE, program, 1), ENOENT);
	assert_int_equal(ask_for_file(*state, CALL_OPEN_CODE, "/etc/passwd", 0), ENOEXEC);
	assert_int_equal(ask_for_file(*state, CALL_OPEN_CODE, "/etc", 0), ENOENT);
	assert_int_equal(ask_for_file(*state, CALL_OPEN_CODE, "/dev/zero", 0), ENOENT);
	assert_int_equal(ask_for_file(*state, CALL_OPEN_JIT_FILE, "/etc/passwd", 0), EACCES);
}

static int ask_for_map(struct rig *rig, pid_t pid, const char *path)
{
	struct monitor_request request = { CALL_OPEN_JIT_FILE, .pid = (uint32_t)pid };

	monitor_request_set_text(&request, path);
	return ask(rig, request, NULL);
}

static void only_an_awaited_map_outlasts_its_process(void **state)
{
	struct rig *rig = *state;
	char directory[] = "/tmp/perfd-test-XXXXXX";

	assert_non_null(mkdtemp(directory));

	AUTO_FREE char *awaited = xasprintf("%s/perf-1.map", directory);
	AUTO_FREE char *other = xasprintf("%s/perf-2.map", directory);

	start_capture(rig);
	assert_int_equal(ask_for_map(rig, rig->target, awaited), ENOENT);
	assert_int_equal(ask_for_map(rig, rig->bystander, other), EACCES);
	close(creat(awaited, 0600));
	close(creat(other, 0600));
	/* They stay zombies, so that their pids are still ours to signal. */
	for (size_t i = 0; i < 2; i++) {
		pid_t pid = i ? rig->target : rig->bystander;

		kill(pid, SIGKILL);
		waitid(P_PID, (id_t)pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
	}
	assert_int_equal(ask_for_map(rig, rig->bystander, other), ESRCH);
	assert_int_equal(ask_for_map(rig, rig->bystander, awaited), ESRCH);
	assert_int_equal(ask_for_map(rig, rig->target, other), ESRCH);
	assert_int_equal(ask_for_map(rig, rig->target, awaited), 0);
	assert_int_equal(ask_for_map(rig, rig->target, awaited), ESRCH);
	unlink(awaited);
	unlink(other);
	rmdir(directory);
}

static int try_to_open(void)
{
	return open("/dev/null", O_RDONLY);
}

static int try_to_signal(void)
{
	return kill(getpid(), 0);
}

static int try_to_make_a_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}

static int try_to_change_a_period(void)
{
	return ioctl(-1, PERF_EVENT_IOC_PERIOD, &(uint64_t){ 1 });
}

static int try_to_map_code(void)
{
	return mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
	       MAP_FAILED;
}

static int try_to_fork(void)
{
	return fork();
}

/* The wait status of a sandboxed process that exits with errno after the attempt. */
static int outcome_of(int (*attempt)(void))
{
	pid_t parent = getpid(), pid = fork();
	int status;

	if (pid == 0) {
		signal(SIGSYS, SIG_DFL);
		if (!sandbox_drop_privileges(parent, NULL) || !sandbox_filter_calls(NULL))
			_exit(255);
		syscall(SYS_exit_group, attempt() < 0 ? errno : 0);
	}
	waitpid(pid, &status, 0);
	return status;
}

static void the_sandbox_opens_nothing_and_kills_for_the_rest(void **state)
{
	int (*const forbidden[])(void) = { try_to_signal, try_to_make_a_socket,
					   try_to_change_a_period, try_to_map_code, try_to_fork };

	assert_int_equal(outcome_of(try_to_open), EACCES << 8);
	for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
		assert_int_equal(WTERMSIG(outcome_of(forbidden[i])), SIGSYS);
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(nothing_comes_before_the_token, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(a_token_gets_one_try, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(no_process_is_open_before_the_start, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(the_scope_is_fixed_once, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(an_unknown_call_is_the_last, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(a_malformed_start_is_refused, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(calls_outside_the_scope_are_refused, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(a_path_is_only_a_hint, start_rig, stop_rig),
	  cmocka_unit_test_setup_teardown(only_an_awaited_map_outlasts_its_process, start_rig,
					  stop_rig),
	  cmocka_unit_test(the_sandbox_opens_nothing_and_kills_for_the_rest))
