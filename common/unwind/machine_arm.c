#include "common/unwind/machine.h"

/* Thumb code, which most is, keeps its frame pointer in r7. */
enum { FP = 7, SP = 13, LR, PC };

static const uint8_t in_order[] = { 0, 1, 2, 3, 4, 5, 6, FP, 8, 9, 10, 11, 12, SP, LR, PC };

/* After the head of a ucontext_t and three words of the sigcontext; a siginfo_t may come first. */
static const struct signal_context plain_context = { 32, sizeof in_order, in_order };
static const struct signal_context context = { 128 + 32, sizeof in_order, in_order };

/* mov r7, #NUMBER; svc #0, in ARM, wide Thumb and narrow Thumb. */
#define SYSTEM_CALL(number, context)                                    \
	LANDMARK(number "\x70\xa0\xe3\x00\x00\x00\xef", context, 4),    \
		LANDMARK("\x4f\xf0" number "\x07\x00\xdf", context, 4), \
		LANDMARK(number "\x27\x00\xdf", context, 2)

static const struct landmark landmarks[] = {
	SYSTEM_CALL("\x77", &plain_context), /* sigreturn */
	SYSTEM_CALL("\xad", &context), /* rt_sigreturn */
	SYSTEM_CALL("\x01", NULL), /* exit */
	{ 0 },
};

const struct machine machine_arm = {
	.arch = ARCH_ARM,
	.word_size = 4,
	.sp = SP,
	.fp = FP,
	.pc = PC,
	.link = LR,
	.data_mask = UINT32_MAX,
	.instruction_mask = UINT32_MAX - 1,
	.sampled = in_order,
	.sampled_count = sizeof in_order,
	.landmarks = landmarks,
	.signal_context = &context,
	.decode = decode_arm,
};
