/* A library with a function that is called through the PLT, and a constructor that may spin. */
#include "tests/workloads/workload.h"

void tiny(void);

void tiny(void)
{
}

__attribute__((constructor)) FRAME static void before_main(int argc, char **argv)
{
	work(atof(argv[1]));
}
