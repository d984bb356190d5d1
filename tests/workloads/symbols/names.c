/* Functions of every kind that needs naming. It is built for several machines, and never run. */
#include "tests/workloads/symbols/inlined.h"

#define KEEP __attribute__((noinline, used))

extern int puts(const char *text);
extern int getpid(void);

#ifndef BALLAST
#define BALLAST 300000
#endif

/* It moves the code far from where a debug-only file says that it lies. */
__attribute__((used)) const char ballast[BALLAST] = { 1 };

volatile int counter;
int (*volatile pid_getter)(void);

KEEP static int local_function(int value)
{
	return value * counter + 0x12345677;
}

KEEP int exported_function(int value)
{
	return local_function(value) + puts("text") + 1;
}

extern int __exported_function(int value) __attribute__((alias("exported_function")));
extern int exported_function64(int value) __attribute__((weak, alias("exported_function")));

/* A function that is both called and pointed at gets its stub in .plt.got. */
KEEP int points_and_calls(void)
{
	pid_getter = getpid;
	return getpid() + 1;
}

__attribute__((used)) static int (*resolve(void))(int)
{
	return local_function;
}

__attribute__((visibility("hidden"))) int indirect(int value) __attribute__((ifunc("resolve")));

KEEP int calls_indirect(int value)
{
	return indirect(value) + 1;
}

KEEP void has_inlined_calls(void)
{
	inlined_outer(&counter); /* calls inlined_outer */
}

#ifdef FAR_SECTION
KEEP __attribute__((section(".far"))) int far_function(int value)
{
	return value + counter;
}
#endif

int main(int argc, char **argv)
{
	has_inlined_calls();
	return exported_function(argc) + calls_indirect(argc) + points_and_calls();
}
