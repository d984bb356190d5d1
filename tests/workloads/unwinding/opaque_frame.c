/* A frame that only unwind tables explain: it has no frame pointer, and no way to its end. */
#include "tests/workloads/workload.h"

FRAME static void opaque(double seconds)
{
	volatile char room[200];

	room[0] = 0;
	work(seconds);
	if (room[0] == 0)
		_exit(0);
	__builtin_trap();
}

int main(int argc, char **argv)
{
	opaque(atof(argv[1]));
}
