#include "common/base/arch.h"

#include "common/base/text.h"

const char *arch_name(enum arch arch)
{
	static const char *const names[ARCH_COUNT] = { "unknown", "x86_64", "i686", "aarch64",
						       "armv7l" };

	return names[(unsigned)arch < ARCH_COUNT ? arch : ARCH_UNKNOWN];
}

enum arch arch_from_name(const char *name)
{
	if (text_equal(name, "x86_64") || text_equal(name, "amd64"))
		return ARCH_X86_64;
	if (text_equal(name, "x86") || (name[0] == 'i' && text_ends_with(name, "86")))
		return ARCH_X86;
	if (text_after(name, "aarch64") || text_after(name, "arm64"))
		return ARCH_ARM64;
	return text_after(name, "arm") ? ARCH_ARM : ARCH_UNKNOWN;
}

enum arch arch_32_bit(enum arch arch)
{
	if (arch == ARCH_X86_64)
		return ARCH_X86;
	return arch == ARCH_ARM64 ? ARCH_ARM : arch;
}
