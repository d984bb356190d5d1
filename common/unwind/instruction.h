/* An instruction, reduced to where it goes and what it does to the three registers of a frame. */
#pragma once

#include "common/base/cursor.h"

enum role { ROLE_SP, ROLE_FP, ROLE_LINK, ROLE_COUNT, ROLE_NONE = ROLE_COUNT };

enum effect_kind {
	EFFECT_SET, /* subject = base + offset; with no base, it becomes unknown. */
	EFFECT_LOAD, /* subject = [base + offset] */
	EFFECT_STORE, /* [base + offset] = subject */
};

struct effect {
	enum effect_kind kind;
	enum role subject;
	enum role base;
	int32_t offset;
};

enum flow {
	FLOW_NEXT,
	FLOW_PADDING, /* Does nothing, and is also what lies between functions. */
	FLOW_CALL,
	FLOW_BRANCH, /* To the target or to the next. */
	FLOW_JUMP,
	FLOW_TAIL_CALL, /* Through a linker's table, as a PLT stub does. */
	FLOW_RETURN,
	FLOW_UNKNOWN,
};

struct instruction {
	enum flow flow;
	int64_t target; /* From the start of the instruction. */
	unsigned conditional_count; /* So many that follow may be skipped, as after Thumb's IT. */
	bool conditional;
	unsigned effect_count;
	struct effect effects[4];
};

/* Fills a zeroed instruction and moves past it. Bytes before the cursor may be looked at. */
typedef bool instruction_decoder(struct cursor *code, bool thumb, struct instruction *instruction);

instruction_decoder decode_x86_64, decode_x86, decode_arm64, decode_arm;

static inline void instruction_add(struct instruction *instruction, enum effect_kind kind,
				   enum role subject, enum role base, int64_t offset)
{
	if (subject != ROLE_NONE && instruction->effect_count < ARRAY_SIZE(instruction->effects))
		instruction->effects[instruction->effect_count++] =
			(struct effect){ kind, subject, base, (int32_t)offset };
}

static inline uint32_t bit_field(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((1u << count) - 1);
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
	return (int64_t)(value << (64 - bits)) >> (64 - bits);
}
