/* A thread named "holder" keeps a lock in keep_lock until the main one has waited in want_lock. */
#include "tests/workloads/workload.h"

#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t taken;

/* glibc sets a mutex's word to 2 when a thread is about to wait for it. */
FRAME static void keep_lock(void)
{
	pthread_mutex_lock(&lock);
	sem_post(&taken);
	while (__atomic_load_n(&lock.__data.__lock, __ATOMIC_RELAXED) != 2)
		usleep(1000);
	work(0.05);
	pthread_mutex_unlock(&lock);
}

FRAME static void want_lock(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
}

static void *hold(void *unused)
{
	pthread_setname_np(pthread_self(), "holder");
	keep_lock();
	return unused;
}

int main(void)
{
	pthread_t holder;

	sem_init(&taken, 0, 0);
	CHECK(pthread_create(&holder, NULL, hold, NULL) == 0);
	sem_wait(&taken);
	want_lock();
	return pthread_join(holder, NULL);
}
