/* A stand-in for Android's `run-as PACKAGE COMMAND...`, for the guest only. It is setuid root. */
#include "tests/workloads/workload.h"

#include <grp.h>
#include <string.h>

enum { APP_ID = 10100 };

int main(int argc, char **argv)
{
	CHECK(argc > 2);
	if (strcmp(argv[1], "com.example.debuggable") != 0) {
		fprintf(stderr, "run-as: package not debuggable: %s\n", argv[1]);
		return 1;
	}
	CHECK(setgroups(0, NULL) == 0 && setgid(APP_ID) == 0 && setuid(APP_ID) == 0);
	CHECK(chdir("/data/data/com.example.debuggable") == 0);
	CHECK(execvp(argv[2], argv + 2) == 0);
}
