/* The instruction sets that perfd knows. The numbers are those of Arch in proto/stream.proto. */
#pragma once

enum arch { ARCH_UNKNOWN, ARCH_X86_64, ARCH_X86, ARCH_ARM64, ARCH_ARM, ARCH_COUNT };

/* As `uname -m` spells it. */
const char *arch_name(enum arch arch);
/* Takes the spellings of uname, perf.data and Android. */
enum arch arch_from_name(const char *name);
/* The 32-bit set that a 64-bit one can also run; a 32-bit set itself. */
enum arch arch_32_bit(enum arch arch);

/* What to subtract from a return address to land within the call instruction. */
static inline unsigned arch_call_site_offset(enum arch arch)
{
	return arch == ARCH_ARM64 || arch == ARCH_ARM ? 2 : 1;
}
