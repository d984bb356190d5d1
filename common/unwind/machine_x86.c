#include "common/unwind/machine.h"

enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI, EIP, OTHER = NO_REGISTER };

static const uint8_t sampled[] = { EAX, EBX, ECX, EDX, ESI, EDI, EBP, ESP, EIP };

/* struct sigcontext, after its four segment registers. */
static const uint8_t saved[] = { EDI, ESI, EBP, ESP, EBX, EDX, ECX, EAX, OTHER, OTHER, EIP };

/* It follows the signal's number; or three arguments, a siginfo_t and the head of a ucontext_t. */
static const struct signal_context plain_context = { 4 + 16, sizeof saved, saved };
static const struct signal_context popped_context = { 16, sizeof saved, saved };
static const struct signal_context context = { 12 + 128 + 20 + 16, sizeof saved, saved };

static const struct landmark landmarks[] = {
	/* pop %eax; mov $SYS_sigreturn, %eax; int $0x80 */
	LANDMARK("\x58\xb8\x77\x00\x00\x00\xcd\x80", &plain_context, 0),
	LANDMARK("\xb8\x77\x00\x00\x00\xcd\x80", &popped_context, 5),
	/* mov $SYS_rt_sigreturn, %eax; int $0x80 */
	LANDMARK("\xb8\xad\x00\x00\x00\xcd\x80", &context, 5),
	/* Where glibc ends a coroutine: lea (%esp,%ebx,4), %esp; cmpl $0, (%esp) */
	LANDMARK("\x8d\x24\x9c\x83\x3c\x24\x00", NULL, 3),
	{ 0 },
};

const struct machine machine_x86 = {
	.arch = ARCH_X86,
	.word_size = 4,
	.sp = ESP,
	.fp = EBP,
	.pc = EIP,
	.link = EIP,
	.has_frame_records = true,
	.record_ends_frame = true,
	.data_mask = UINT32_MAX,
	.instruction_mask = UINT32_MAX,
	.sampled = sampled,
	.sampled_count = sizeof sampled,
	.landmarks = landmarks,
	.signal_context = &context,
	.decode = decode_x86,
};
