/*
 * phases FIRST SECOND: spends those CPU seconds in first_phase, and then in second_phase, which
 * recurses; then runs a thread, which computes and sleeps. That thread's name, its function's name
 * and a line of this file are markup that a page must show as text.
 */
#include "tests/workloads/workload.h"

#include <pthread.h>

static volatile unsigned state;

static inline __attribute__((always_inline)) void stir(void)
{
	for (int i = 0; i < 100000; i++)
		state = state * 31 + 7;
}

FRAME static void mix(void)
{
	stir(); /* </script><img src=x onerror="document.title='run'"> */
}

FRAME static void first_phase(double seconds)
{
	REPEAT_FOR (seconds)
		mix();
}

FRAME static void descend(int levels, double seconds)
{
	if (levels)
		descend(levels - 1, seconds);
	else
		work(seconds);
}

FRAME static void second_phase(double seconds)
{
	descend(3, seconds);
}

void *markup(void *unused) __asm__("\"</script><img src=x onerror=document.title='run'>\"");

FRAME static void nap(void)
{
	CHECK(usleep(60000) == 0);
}

FRAME void *markup(void *unused)
{
	pthread_setname_np(pthread_self(), "</script><img>");
	work(0.03);
	nap();
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	CHECK(argc == 3);
	first_phase(atof(argv[1]));
	second_phase(atof(argv[2]));
	CHECK(pthread_create(&thread, NULL, markup, NULL) == 0);
	CHECK(pthread_join(thread, NULL) == 0);
	return 0;
}
