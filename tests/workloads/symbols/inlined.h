#pragma once

static inline __attribute__((always_inline)) void inlined_inner(volatile int *target)
{
	*target = 0x5eed; /* stores */
}

static inline __attribute__((always_inline)) void inlined_outer(volatile int *target)
{
	inlined_inner(target); /* calls inlined_inner */
}
