/* heir PID COMMAND...: runs the command with that pid, as soon as it is free. It needs root. */
#include "tests/workloads/workload.h"

#include <errno.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	CHECK(argc > 2);

	pid_t wanted = (pid_t)strtol(argv[1], NULL, 10);
	struct clone_args how = { .exit_signal = SIGCHLD,
				  .set_tid = (uintptr_t)&wanted,
				  .set_tid_size = 1 };
	long child;

	while ((child = syscall(SYS_clone3, &how, sizeof how)) < 0) {
		CHECK(errno == EEXIST);
		usleep(1000);
	}
	if (child == 0)
		CHECK(execv(argv[2], argv + 2) == 0);
	return wait(NULL) != child;
}
