/* tagged SECONDS: works with a tag in the top byte of fp and of a saved return address. */
#include "tests/workloads/workload.h"

#include <sys/prctl.h>

void with_tags(void (*function)(double), double seconds);

#ifdef __aarch64__
__asm__(".text\n"
	".type with_tags, %function\n"
	"with_tags:\n"
	".cfi_startproc\n"
	"	orr x30, x30, #0x3c00000000000000\n"
	"	stp x29, x30, [sp, #-16]!\n"
	".cfi_def_cfa_offset 16\n"
	".cfi_offset x29, -16\n"
	".cfi_offset x30, -8\n"
	"	mov x9, sp\n"
	"	orr x29, x9, #0x0f00000000000000\n"
	".cfi_def_cfa_register x29\n"
#ifdef TAG_SP
	"	mov sp, x29\n"
#endif
	"	blr x0\n"
	"	and sp, x29, #0x00ffffffffffffff\n"
	"	ldp x29, x30, [sp], #16\n"
	".cfi_def_cfa sp, 0\n"
	".cfi_restore x29\n"
	".cfi_restore x30\n"
	"	ret\n"
	".cfi_endproc\n"
	".size with_tags, . - with_tags\n");
#endif

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	CHECK(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0);
	with_tags(outer, atof(argv[1]));
	return 0;
}
