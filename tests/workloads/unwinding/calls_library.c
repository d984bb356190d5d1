#include "tests/workloads/workload.h"

void tiny(void);

FRAME static void caller(void)
{
	for (int i = 0; i < 1000000; i++)
		tiny();
}

int main(int argc, char **argv)
{
	REPEAT_FOR (atof(argv[1]))
		caller();
}
