/* abyss LEVELS: says "ready", and works that many small frames down. */
#include "tests/workloads/workload.h"

FRAME static void descend(long levels)
{
	if (levels > 1) {
		descend(levels - 1);
		return;
	}
	say_ready();
	work(60);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	descend(strtol(argv[1], NULL, 10));
	return 0;
}
