/* A library. With other values of LEAF and PAD it has other names and frames, at equal addresses.
 */
#include "tests/workloads/workload.h"

#ifndef LEAF
#define LEAF leaf
#define PAD 256
#endif

FRAME static void LEAF(void)
{
	for (volatile int spin = 0; spin < 50000; spin++)
		continue;
}

void entry(double seconds);

void entry(double seconds)
{
	volatile char pad[PAD];

	pad[0] = 0;
	REPEAT_FOR (seconds)
		LEAF();
	(void)pad[0];
}
