/* calls SECONDS: shares its time among places that each get their names in another way. */
#include <string.h>

#include "tests/workloads/workload.h"

namespace shapes
{
template <typename T> struct Box {
	FRAME static void spin(T)
	{
		SPIN();
	}
};
} // namespace shapes

FRAME __attribute__((section(".far"))) static void far_away()
{
	SPIN();
}

FRAME static void fill()
{
	static char buffer[1 << 20];

	for (int i = 0; i < 4; i++)
		memset(buffer, i, sizeof buffer);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	REPEAT_FOR (atof(argv[1])) {
		shapes::Box<int>::spin(argc);
		far_away();
		fill();
		for (int i = 0; i < 5000; i++)
			seconds_on(CLOCK_MONOTONIC);
	}
	return 0;
}
