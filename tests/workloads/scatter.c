/* scatter SECONDS: says "ready", then works at the end of ever new paths, 40 frames deep. */
#include "tests/workloads/workload.h"

static void descend(unsigned long path, int levels);

FRAME static void left(unsigned long path, int levels)
{
	descend(path, levels);
}

FRAME static void right(unsigned long path, int levels)
{
	descend(path, levels);
}

FRAME static void descend(unsigned long path, int levels)
{
	if (levels)
		(path >> 63 ? left : right)(path << 1, levels - 1);
	else
		for (volatile int spin = 0; spin < 5000; spin++)
			continue;
}

int main(int argc, char **argv)
{
	unsigned long path = 1;

	CHECK(argc == 2);
	say_ready();
	REPEAT_FOR (atof(argv[1])) {
		path = path * 6364136223846793005u + 1442695040888963407u;
		descend(path, 40);
	}
	return 0;
}
