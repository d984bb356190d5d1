/* What most workloads share: a call chain that is known exactly, outer > work > hot. */
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its own frame and name: never inlined, cloned or merged. */
#ifdef __clang__
#define FRAME __attribute__((noinline, unused))
#else
#define FRAME __attribute__((noipa, unused))
#endif

#define SPIN() for (volatile int spin = 0; spin < 200000; spin = spin + 1)

#define CHECK(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))

FRAME static double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Counts CPU time, so that a busy machine does not change the number of samples. */
#define REPEAT_FOR(seconds)                                                \
	for (double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (seconds); \
	     seconds_on(CLOCK_THREAD_CPUTIME_ID) < end;)

FRAME static void hot(void)
{
	SPIN();
}

FRAME static void work(double seconds)
{
	REPEAT_FOR (seconds)
		hot();
}

FRAME static void outer(double seconds)
{
	work(seconds);
}

/* Tells a test that is waiting to attach that the program has reached this point. */
FRAME static void say_ready(void)
{
	CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
}
