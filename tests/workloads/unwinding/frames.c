/* frames KIND SECONDS: spins below one kind of frame that unwinders get wrong. */
#include "tests/workloads/workload.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

static double seconds;
static volatile sig_atomic_t handled;

FRAME static void inner_handler(int number, siginfo_t *info, void *context)
{
	work(seconds);
	handled = 1;
}

FRAME static void outer_handler(int number)
{
	raise(SIGUSR1);
}

FRAME static void interrupted(void)
{
	while (!handled)
		;
}

FRAME static void signals(void)
{
	struct sigaction action = { .sa_sigaction = inner_handler, .sa_flags = SA_SIGINFO };

	CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
	signal(SIGVTALRM, outer_handler);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 10000 }, NULL);
	interrupted();
}

FRAME static void ignore(int number)
{
}

FRAME static void signal_returns(void)
{
	signal(SIGUSR1, ignore);
	REPEAT_FOR (seconds)
		raise(SIGUSR1);
}

FRAME static void trap_handler(int number)
{
	work(seconds);
	_exit(0);
}

/* The signal arrives at its first instruction, so the address before belongs to another. */
FRAME static void traps_at_once(volatile int *nowhere)
{
	*nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

FRAME static void trap(void)
{
	signal(SIGSEGV, trap_handler);
	traps_at_once(NULL);
}

FRAME static void fiber(void)
{
	work(seconds);
}

FRAME static void coroutine(void)
{
	enum { SIZE = 256 << 10 };
	ucontext_t home, away;

	CHECK(getcontext(&away) == 0);
	away.uc_stack = (stack_t){ .ss_sp = malloc(SIZE), .ss_size = SIZE };
	away.uc_link = &home;
	makecontext(&away, fiber, 0);
	CHECK(swapcontext(&home, &away) == 0);
	free(away.uc_stack.ss_sp);
}

FRAME static void *thread_main(void *unused)
{
	work(seconds);
	return NULL;
}

FRAME static void thread(void)
{
	pthread_t id;

	CHECK(pthread_create(&id, NULL, thread_main, NULL) == 0);
	pthread_join(id, NULL);
}

FRAME static void spawn(size_t size)
{
	volatile char *room = alloca(size);
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (child == 0)
		_exit(0);
	room[0] = 0;
	waitpid(child, NULL, 0);
}

FRAME static void vforks(void)
{
	REPEAT_FOR (seconds)
		spawn(100);
}

FRAME __attribute__((noreturn)) static void never_returns(void)
{
	work(seconds);
	exit(0);
}

FRAME static void ends_with_call(void)
{
	never_returns();
}

FRAME static void descend(int depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		work(seconds);
}

FRAME static void recursion(void)
{
	descend(1500);
}

/* GCC describes a frame that is both over-aligned and of variable size by expressions. */
FRAME static void over_aligned(size_t size)
{
	_Alignas(128) volatile char aligned[128];
	volatile char *room = alloca(size);

	aligned[0] = room[0] = 1;
	work(seconds);
	aligned[1] = aligned[0];
}

FRAME static void realigned(void)
{
	over_aligned(100);
}

FRAME static void clocks(void)
{
	struct timespec now;

	REPEAT_FOR (seconds)
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

#ifdef __x86_64__
/* Spins with the stack pointer at `stack`, and with rbp at something that is no frame record. */
FRAME static void spin_on(void *stack, void *decoy)
{
	__asm__ volatile("push %%rbp; mov %%rsp, %%rbx; mov %0, %%rsp; mov %1, %%rbp;"
			 "mov $1000000, %%ecx; 1: dec %%ecx; jnz 1b; mov %%rbx, %%rsp; pop %%rbp"
			 :
			 : "D"(stack), "S"(decoy)
			 : "rbx", "rcx", "memory");
}

FRAME static void no_stack(void)
{
	char *page = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REPEAT_FOR (seconds)
		spin_on(page + 4096, NULL);
}
#endif

int main(int argc, char **argv)
{
#define KIND(function)              \
	{                           \
#function, function \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} kinds[] = {
		KIND(signals),	      KIND(trap),	    KIND(coroutine), KIND(thread),
		KIND(vforks),	      KIND(recursion),	    KIND(realigned), KIND(clocks),
		KIND(ends_with_call), KIND(signal_returns),
#ifdef __x86_64__
		KIND(no_stack),
#endif
	};

	CHECK(argc == 3);
	seconds = atof(argv[2]);
	for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
		if (strcmp(argv[1], kinds[i].name) == 0)
			kinds[i].run();
}
