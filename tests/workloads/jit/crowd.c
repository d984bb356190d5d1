/* crowd COUNT: has that many processes at once, each of which maps memory for generated code. */
#include "tests/workloads/workload.h"

#include <sys/mman.h>
#include <sys/wait.h>

int main(int argc, char **argv)
{
	int gate[2];
	char byte;

	CHECK(argc == 2 && pipe(gate) == 0);
	for (int i = 0; i < atoi(argv[1]); i++) {
		pid_t child = fork();

		CHECK(child >= 0);
		if (child == 0) {
			close(gate[1]);
			CHECK(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
				   -1, 0) != MAP_FAILED);
			_exit((int)read(gate[0], &byte, 1));
		}
	}
	close(gate[1]);
	while (wait(NULL) > 0)
		continue;
}
