/* oddities KIND ARGUMENT...: processes whose code is hard to find. Each works in outer > work >
 * hot. */
#include "tests/workloads/workload.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

typedef void entry_function(double seconds);

static void *survivor(void *leader)
{
	CHECK(pthread_join(*(pthread_t *)leader, NULL) == 0);
	say_ready();
	outer(60);
	return NULL;
}

static void leader_exits(char **unused)
{
	static pthread_t leader, other;

	leader = pthread_self();
	CHECK(pthread_create(&other, NULL, survivor, &leader) == 0);
	pthread_exit(NULL);
}

static void exec_from_memory(char **command)
{
	int memory = memfd_create("program", MFD_CLOEXEC), file = open(command[0], O_RDONLY);

	while (sendfile(memory, file, NULL, 1 << 20) > 0)
		continue;
	CHECK(fexecve(memory, command, environ) == 0);
}

/* Each child is a new file, which is gone as soon as the child is. */
static void short_children(char **command)
{
	for (int i = 0; i < 10; i++) {
		int copy = open("child", O_WRONLY | O_CREAT, 0755),
		    file = open(command[0], O_RDONLY);

		CHECK(sendfile(copy, file, NULL, 1 << 24) > 0 && close(copy) == 0 &&
		      close(file) == 0);
		if (fork() == 0)
			CHECK(execv("./child", command) == 0);
		CHECK(wait(NULL) > 0 && unlink("child") == 0);
	}
}

static entry_function *load(const char *path, void **library)
{
	entry_function *entry;

	CHECK(*library = dlopen(path, RTLD_NOW));
	CHECK(entry = (entry_function *)dlsym(*library, "entry"));
	return entry;
}

#define TURN(name)                                            \
	FRAME static void *name(const char *path)             \
	{                                                     \
		void *library;                                \
		entry_function *entry = load(path, &library); \
		entry(0.01);                                  \
		dlclose(library);                             \
		return (void *)entry;                         \
	}

TURN(first_turn)
TURN(second_turn)

static void take_turns(char **libraries)
{
	for (int i = 0; i < 8; i++)
		CHECK(first_turn(libraries[0]) == second_turn(libraries[1]));
}

/* Loads them all, says "ready", and at a line of input works in each. */
static void many_libraries(char **libraries)
{
	static entry_function *entries[4096];
	size_t count = 0;
	void *library;

	while (*libraries && count < 4096)
		entries[count++] = load(*libraries++, &library);
	say_ready();
	getchar();
	while (count)
		entries[--count](0.0005);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(char **arguments);
	} kinds[] = {
		{ "leader-exits", leader_exits },     { "memfd", exec_from_memory },
		{ "short-children", short_children }, { "turns", take_turns },
		{ "libraries", many_libraries },
	};

	for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++) {
		if (strcmp(argv[1], kinds[i].name) == 0) {
			kinds[i].run(argv + 2);
			return 0;
		}
	}
	return 2;
}
