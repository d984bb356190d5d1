/*
 * late COUNT: runs generated code that has no name until its input ends, and then exits. Just
 * before, it writes a perf map with that code and COUNT other functions, unless COUNT is "none".
 * x86-64 only.
 */
#include "tests/workloads/workload.h"

#include <poll.h>
#include <string.h>
#include <sys/mman.h>

static void write_map(const char *code, size_t size, long others)
{
	char path[64];
	FILE *map;

	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	CHECK((map = fopen(path, "w")) != NULL);
	for (long i = 1; i <= others; i++)
		fprintf(map, "%lx 40 %01000ld\n", 64 * i, i);
	fprintf(map, "%lx %zx named late\n", (unsigned long)code, size);
	fclose(map);
}

int main(int argc, char **argv)
{
	/* mov $200000, %ecx; 1: dec %ecx; jnz 1b; ret */
	static const char loop[] = "\xb9\x40\x0d\x03\x00\xff\xc9\x75\xfc\xc3";
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(argc == 2 && code != MAP_FAILED);
	memcpy(code, loop, sizeof loop);
	printf("ready\n%lx\n", (unsigned long)code);
	fflush(stdout);
	REPEAT_FOR (60) {
		if (poll(&(struct pollfd){ 0, POLLIN }, 1, 0))
			break;
		((void (*)(void))code)();
	}
	if (strcmp(argv[1], "none") != 0)
		write_map(code, sizeof loop, atol(argv[1]));
}
