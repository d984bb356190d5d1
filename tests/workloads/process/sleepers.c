/*
 * sleepers: says "ready" with threads that spend their time in different ways, and never ends.
 * "dormant" is asleep from before then; "napper" works and naps in turns; "nomad" does too, on one
 * CPU after another; "late" works until a line of input has come and a little more, then sleeps.
 */
#include "tests/workloads/workload.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/prctl.h>

static pthread_barrier_t named;
static atomic_bool cued;

static void take_name(const char *name)
{
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&named);
}

FRAME static void sleep_forever(void)
{
	for (;;)
		pause();
}

FRAME static void nap(void)
{
	usleep(3000);
}

FRAME static void *dormant(void *unused)
{
	take_name("dormant");
	sleep_forever();
	return NULL;
}

FRAME static void *napper(void *unused)
{
	for (take_name("napper");; nap())
		work(0.002);
	return NULL;
}

FRAME static void *nomad(void *unused)
{
	cpu_set_t allowed, one;

	CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
	take_name("nomad");
	for (int cpu = 0;; cpu = (cpu + 1) % CPU_SETSIZE) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		sched_setaffinity(0, sizeof one, &one);
		work(0.002);
		nap();
	}
	return NULL;
}

FRAME static void *late(void *unused)
{
	for (take_name("late"); !cued;)
		hot();
	work(0.05);
	say_ready();
	sleep_forever();
	return NULL;
}

int main(void)
{
	void *(*const roles[])(void *) = { dormant, napper, nomad, late };
	pthread_t thread;

	pthread_barrier_init(&named, NULL, 5);
	for (int i = 0; i < 4; i++)
		CHECK(pthread_create(&thread, NULL, roles[i], NULL) == 0);
	take_name("sleepers");
	say_ready();
	getchar();
	cued = 1;
	sleep_forever();
	return 0;
}
