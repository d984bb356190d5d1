/* A program without a C library, whose entry is written as Free Pascal's is. */
#include <sys/syscall.h>

__asm__(".globl _start\n"
	".type _start, @function\n"
	"_start: xor %ebp, %ebp\n"
	"call run\n"
	"ret\n"
	".size _start, . - _start\n");

__attribute__((noipa)) static void count(void)
{
	for (volatile int i = 0; i < 200000000; i++)
		;
}

__attribute__((used)) static void run(void)
{
	count();
	__asm__ volatile("syscall" : : "a"(SYS_exit), "D"(0));
}
