#include "common/unwind/machine.h"

enum { FP = 29, LR, SP, PC };

/* The kernel's samples, its signal frames and DWARF agree on the order. */
static const uint8_t in_order[] = { 0,	1,  2,	3,  4,	5,  6,	7,  8,	9,  10,
				    11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
				    22, 23, 24, 25, 26, 27, 28, FP, LR, SP, PC };

/* After a siginfo_t, the head of a ucontext_t and the fault address. */
static const struct signal_context context = { 128 + 176 + 8, sizeof in_order, in_order };

static const struct landmark landmarks[] = {
	/* mov x8, #SYS_rt_sigreturn; svc #0 */
	LANDMARK("\x68\x11\x80\xd2\x01\x00\x00\xd4", &context, 4),
	/* mov x8, #SYS_exit; svc #0 */
	LANDMARK("\xa8\x0b\x80\xd2\x01\x00\x00\xd4", NULL, 4),
	{ 0 },
};

const struct machine machine_arm64 = {
	.arch = ARCH_ARM64,
	.word_size = 8,
	.sp = SP,
	.fp = FP,
	.pc = PC,
	.link = LR,
	.has_frame_records = true,
	.data_mask = UINT64_MAX >> 8,
	.instruction_mask = UINT64_MAX,
	.sampled = in_order,
	.sampled_count = sizeof in_order,
	.landmarks = landmarks,
	.signal_context = &context,
	.decode = decode_arm64,
};
