/* A library with no data and no relocations, for zip_loader. */
#include "tests/workloads/workload.h"

#ifndef LEAF
#define LEAF leaf
#endif

FRAME static void LEAF(void)
{
	SPIN();
}

void entry(void);

void entry(void)
{
	LEAF();
}
