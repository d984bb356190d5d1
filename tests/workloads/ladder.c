/* A workload whose call stack is known exactly, for judging an unwinder.
 *
 *   ladder SECONDS [DEPTH [FRAME_BYTES [THREADS]]]
 *
 * Each thread climbs: worker > rung_a > rung_b > rung_c > rung_d > rung_a ...
 * for DEPTH rungs, then spends 3/4 of its time in hot and 1/4 in warm.
 * A correct stack for a sample in hot or warm has exactly DEPTH rungs.
 * It prints the rounds done per second of its own CPU time, so a profiler's
 * cost to the profiled program shows as a drop in that figure.
 */
#include <alloca.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

static double deadline;
static int depth = 32;
static size_t frame_bytes;
static atomic_ulong rounds;

static double seconds(clockid_t clock)
{
	struct timespec t;
	clock_gettime(clock, &t);
	return (double)t.tv_sec + (double)t.tv_nsec / 1e9;
}

#define SPINNER(name, steps)                            \
	KEEP static unsigned long name(unsigned long x) \
	{                                               \
		for (int i = 0; i < (steps); i++)       \
			x = x * 33 + (x >> 7) + 1;      \
		return x;                               \
	}
SPINNER(hot, 300000)
SPINNER(warm, 100000)

KEEP static unsigned long top(unsigned long x)
{
	while (seconds(CLOCK_MONOTONIC) < deadline) {
		x = warm(hot(x));
		rounds++;
	}
	return x;
}

static unsigned long rung_a(int left), rung_b(int left), rung_c(int left), rung_d(int left);

/* rung_d sizes its frame at run time, so its CFA rule is based on the frame register. */
#define RUNG(name, next, pad_expr)                                                   \
	KEEP static unsigned long name(int left)                                     \
	{                                                                            \
		volatile char *pad = pad_expr;                                       \
		pad[0] = (char)left;                                                 \
		return (left > 1 ? next(left - 1) : top(1)) + (unsigned long)pad[0]; \
	}
RUNG(rung_a, rung_b, (char[24]){ 0 })
RUNG(rung_b, rung_c, (char[72]){ 0 })
RUNG(rung_c, rung_d, (char[8]){ 0 })
RUNG(rung_d, rung_a, alloca(frame_bytes * 4 + 16))

KEEP static void *worker(void *unused)
{
	(void)unused;
	return (void *)(rung_a(depth) + 1);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		fprintf(stderr, "usage: ladder SECONDS [DEPTH [FRAME_BYTES [THREADS]]]\n");
		return 2;
	}
	deadline = seconds(CLOCK_MONOTONIC) + atof(argv[1]);
	if (argc > 2)
		depth = atoi(argv[2]);
	if (argc > 3)
		frame_bytes = (size_t)atol(argv[3]);
	int extra = argc > 4 ? atoi(argv[4]) - 1 : 0;

	pthread_t *threads = calloc((size_t)extra + 1, sizeof *threads);
	for (int i = 0; i < extra; i++)
		if (pthread_create(&threads[i], NULL, worker, NULL) != 0)
			return 1;
	worker(NULL);
	for (int i = 0; i < extra; i++)
		pthread_join(threads[i], NULL);
	free(threads);
	printf("%.1f rounds per cpu second\n", (double)rounds / seconds(CLOCK_PROCESS_CPUTIME_ID));
	return 0;
}
