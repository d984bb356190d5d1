/*
 * turncoat [PROGRAM]: says "ready". Given a program, it waits for a line of input, spends two
 * milliseconds in the function that -DNAME names, and execs the program.
 */
#include "tests/workloads/workload.h"

FRAME static void NAME(void)
{
	REPEAT_FOR (0.002)
		SPIN();
}

int main(int argc, char **argv)
{
	say_ready();
	getchar();
	if (argc > 1) {
		NAME();
		CHECK(execv(argv[1], argv + 1) == 0);
	}
	return 0;
}
