/* chain SECONDS: says "ready", then spends that much CPU time in main > outer > work > hot. */
#include "tests/workloads/workload.h"

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	say_ready();
	outer(atof(argv[1]));
	return 0;
}
