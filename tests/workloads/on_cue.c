/*
 * on_cue: for each line "NAME SECONDS" of its input, spends that much CPU time below the function
 * of that name (before, during or after), and says "ready".
 */
#include "tests/workloads/workload.h"

#define PHASE(name)                            \
	FRAME static void name(double seconds) \
	{                                      \
		work(seconds);                 \
	}

PHASE(before)
PHASE(during)
PHASE(after)

int main(void)
{
	char name[16];
	double seconds;

	for (say_ready(); scanf("%15s %lf", name, &seconds) == 2; say_ready())
		(name[0] == 'b' ? before : name[0] == 'd' ? during : after)(seconds);
	return 0;
}
