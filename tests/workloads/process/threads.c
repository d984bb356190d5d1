/*
 * threads COUNT FAULTS: says "ready" with COUNT idle threads. At a line of input, each of them
 * takes exactly FAULTS page faults in touch_pages, and it says "ready" again.
 *
 * With a negative COUNT it says "ready" at once, and creates the threads from then on: in a chain,
 * each the next one, so that some are born at every stage of an attach.
 */
#include "tests/workloads/workload.h"

#include <pthread.h>
#include <sys/mman.h>

static pthread_barrier_t barrier;
static pthread_attr_t small_stack;
static int faults;

FRAME static void touch_pages(void)
{
	size_t page = (size_t)getpagesize();
	volatile char *pages = mmap(NULL, page * (size_t)faults, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	for (int i = 0; i < faults; i++)
		pages[(size_t)i * page] = 1;
}

static void *member(void *more);

static void start_members(long count)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, &small_stack, member, (void *)(count - 1)) == 0);
}

static void *member(void *more)
{
	static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

	if (more) {
		usleep(300);
		start_members((long)more);
	}
	pthread_barrier_wait(&barrier);
	pthread_mutex_lock(&turn);
	touch_pages();
	pthread_mutex_unlock(&turn);
	pthread_barrier_wait(&barrier);
	return NULL;
}

int main(int argc, char **argv)
{
	CHECK(argc == 3);

	long count = atol(argv[1]);

	faults = atoi(argv[2]);
	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 1 << 17);
	pthread_barrier_init(&barrier, NULL, (unsigned)labs(count) + 1);
	if (count < 0)
		start_members(-count);
	for (long i = 0; i < count; i++)
		start_members(1);
	say_ready();
	getchar();
	pthread_barrier_wait(&barrier);
	pthread_barrier_wait(&barrier);
	say_ready();
	getchar();
	return 0;
}
