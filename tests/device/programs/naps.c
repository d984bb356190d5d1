/* naps SECONDS: works for that long, sleeps for twice as long, and prints the nanoseconds slept. */
#include "tests/workloads/workload.h"

FRAME static double nap(double seconds)
{
	double start = seconds_on(CLOCK_MONOTONIC);

	usleep((useconds_t)(seconds * 1e6));
	return seconds_on(CLOCK_MONOTONIC) - start;
}

int main(int argc, char **argv)
{
	double slept = 0;

	CHECK(argc == 2);
	for (int i = 0; i < 10; i++) {
		outer(atof(argv[1]) / 10);
		slept += nap(atof(argv[1]) / 5);
	}
	printf("%.0f\n", slept * 1e9);
	return 0;
}
