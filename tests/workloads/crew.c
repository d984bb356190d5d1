/*
 * crew SECONDS: starts the threads "alpha" and "beta", prints their tids, and waits for a line or
 * the end of its input. Then they, its main thread and a new process "junior" each spend that much
 * CPU time in outer > work > hot.
 */
#include "tests/workloads/workload.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

struct member {
	const char *name;
	pthread_t thread;
	pid_t tid;
};

static pthread_barrier_t barrier;
static double seconds;

static void *run_member(void *argument)
{
	struct member *member = argument;

	prctl(PR_SET_NAME, member->name);
	member->tid = gettid();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	outer(seconds);
	return NULL;
}

int main(int argc, char **argv)
{
	struct member crew[] = { { "alpha" }, { "beta" } };

	CHECK(argc == 2);
	seconds = atof(argv[1]);
	pthread_barrier_init(&barrier, NULL, 3);
	for (int i = 0; i < 2; i++)
		CHECK(pthread_create(&crew[i].thread, NULL, run_member, &crew[i]) == 0);
	pthread_barrier_wait(&barrier);
	dprintf(STDOUT_FILENO, "%d %d\n", crew[0].tid, crew[1].tid);
	getchar();
	if (fork() == 0) {
		prctl(PR_SET_NAME, "junior");
		outer(seconds);
		_exit(0);
	}
	pthread_barrier_wait(&barrier);
	outer(seconds);
	for (int i = 0; i < 2; i++)
		pthread_join(crew[i].thread, NULL);
	CHECK(wait(NULL) > 0);
	return 0;
}
