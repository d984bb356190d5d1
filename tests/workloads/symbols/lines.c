/* lines SECONDS: three quarters of the time on one line, one quarter on another that is inlined. */
#include "tests/workloads/workload.h"

#define COUNT(times) for (volatile int count = 0; count < (times); count = count + 1)

static inline __attribute__((always_inline)) void inlined(void)
{
	COUNT(100000); /* light */
}

FRAME static void leaf(void)
{
	COUNT(600000); /* heavy */
	inlined(); /* calls inlined */
}

FRAME static void recurse(int depth)
{
	if (depth)
		recurse(depth - 1); /* calls itself */
	else
		leaf(); /* calls leaf */
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	REPEAT_FOR (atof(argv[1]))
		recurse(3);
	return 0;
}
