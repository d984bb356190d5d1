/* calls SECONDS: tiny functions, so that most samples fall in a leaf, a prologue or an epilogue. */
#include "tests/workloads/workload.h"

static volatile int sink;

FRAME static void leaf(void)
{
	sink = 1;
}

FRAME static void inner(void)
{
	volatile int local[8];

	local[0] = sink;
	leaf();
	sink = local[0];
}

FRAME static void middle(int value)
{
	inner();
	sink = value;
}

FRAME static void driver(double seconds)
{
	REPEAT_FOR (seconds) {
		for (int i = 0; i < 20000; i++)
			middle(i);
	}
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	driver(atof(argv[1]));
	return 0;
}
