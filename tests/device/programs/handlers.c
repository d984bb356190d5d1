/* handlers SECONDS: works in a signal handler that interrupted another, of the other kind. */
#include "tests/workloads/workload.h"

#include <signal.h>
#include <sys/time.h>

static double seconds;
static volatile sig_atomic_t entered, finished;

FRAME static void wait_until(const volatile sig_atomic_t *flag)
{
	while (!*flag)
		continue;
}

FRAME static void interrupt_soon(int timer)
{
	CHECK(setitimer(timer, &(struct itimerval){ .it_value.tv_usec = 30000 }, NULL) == 0);
}

FRAME static void second_handler(int number, siginfo_t *info, void *context)
{
	outer(seconds);
	finished = 1;
}

FRAME static void first_handler(int number)
{
	interrupt_soon(ITIMER_VIRTUAL);
	wait_until(&finished);
	entered = 1;
}

int main(int argc, char **argv)
{
	/* On 32-bit ARM, SA_SIGINFO changes the layout of the signal frame. */
	struct sigaction first = { .sa_handler = first_handler };
	struct sigaction second = { .sa_sigaction = second_handler, .sa_flags = SA_SIGINFO };

	CHECK(argc == 2);
	seconds = atof(argv[1]);
	CHECK(sigaction(SIGPROF, &first, NULL) == 0 && sigaction(SIGVTALRM, &second, NULL) == 0);
	interrupt_soon(ITIMER_PROF);
	wait_until(&entered);
	return 0;
}
