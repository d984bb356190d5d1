/* ARM and Thumb instructions, as far as compilers use them to make and leave frames. */
#include "common/unwind/instruction.h"

enum { FP = 7, IP = 12, SP, LR, PC };
enum { ALWAYS = 14, UNCONDITIONAL };

/* To load pc is to load the link register and return. */
static enum role role_of(uint32_t number)
{
	if (number == SP)
		return ROLE_SP;
	if (number == FP)
		return ROLE_FP;
	return number >= LR ? ROLE_LINK : ROLE_NONE;
}

static void move_sp(struct instruction *out, int64_t amount)
{
	instruction_add(out, EFFECT_SET, ROLE_SP, ROLE_SP, amount);
}

/* push and pop */
static void transfer_list(struct instruction *out, bool load, uint32_t list)
{
	int64_t size = 4 * __builtin_popcount(list), offset = load ? 0 : -size;

	for (uint32_t number = 0; number <= PC; number++) {
		if (!(list >> number & 1))
			continue;
		if (number != SP)
			instruction_add(out, load ? EFFECT_LOAD : EFFECT_STORE, role_of(number),
					ROLE_SP, offset);
		offset += 4;
	}
	move_sp(out, load ? size : -size);
	if (load && list >> PC & 1)
		out->flow = FLOW_RETURN;
}

struct indexing {
	bool before;
	bool write_back;
	int64_t offset;
};

/* ldr and str, or with a second register ldrd and strd. The base is in bits 16 to 19. */
static void transfer(struct instruction *out, uint32_t word, bool load, int second,
		     struct indexing indexing)
{
	uint32_t base = bit_field(word, 16, 4), first = bit_field(word, 12, 4);
	enum effect_kind kind = load ? EFFECT_LOAD : EFFECT_STORE;
	int64_t offset = indexing.before ? indexing.offset : 0;

	if (load && first == PC && base != SP)
		out->flow = base == IP ? FLOW_TAIL_CALL : FLOW_UNKNOWN;
	if (base != SP)
		return;
	instruction_add(out, kind, role_of(first), ROLE_SP, offset);
	if (second >= 0)
		instruction_add(out, kind, role_of((uint32_t)second), ROLE_SP, offset + 4);
	if (indexing.write_back)
		move_sp(out, indexing.offset);
	if (load && first == PC)
		out->flow = FLOW_RETURN;
}

static int64_t signed_by(uint32_t up, uint32_t amount)
{
	return up ? amount : -(int64_t)amount;
}

static void set(struct instruction *out, uint32_t target, uint32_t base, int64_t amount)
{
	if (target != PC)
		instruction_add(out, EFFECT_SET, role_of(target),
				base == PC ? ROLE_NONE : role_of(base), amount);
	else
		out->flow = base == LR && amount == 0 ? FLOW_RETURN : FLOW_UNKNOWN;
}

static void branch(struct instruction *out, enum flow flow, int64_t target)
{
	out->flow = flow;
	out->target = target;
}

/* vpush and vpop are alike in both instruction sets. */
static bool describe_vector_list(uint32_t word, struct instruction *out)
{
	uint32_t form = word & 0x0fbf0e00;

	if (form != 0x0d2d0a00 && form != 0x0cbd0a00)
		return false;
	move_sp(out, signed_by(bit_field(word, 23, 1), 4 * bit_field(word, 0, 8)));
	return true;
}

static uint32_t rotate_right(uint32_t value, unsigned count)
{
	return count ? value >> count | value << (32 - count) : value;
}

static void describe_arm_arithmetic(uint32_t word, struct instruction *out)
{
	enum { SUB = 2, ADD = 4, MOV = 13 };
	uint32_t operation = bit_field(word, 21, 4), target = bit_field(word, 12, 4);
	uint32_t amount = rotate_right(bit_field(word, 0, 8), 2 * bit_field(word, 8, 4));
	bool immediate = bit_field(word, 25, 1);

	if (operation >> 2 == 2 || (!immediate && (word & 0x90) == 0x90))
		return; /* A comparison, a multiplication, or no arithmetic at all. */
	if (immediate && (operation == ADD || operation == SUB))
		set(out, target, bit_field(word, 16, 4), signed_by(operation == ADD, amount));
	else if (!immediate && operation == MOV && bit_field(word, 4, 8) == 0)
		set(out, target, bit_field(word, 0, 4), 0);
	else
		set(out, target, PC, 0);
}

static void describe_arm(uint32_t word, struct instruction *out)
{
	bool before = bit_field(word, 24, 1), load = bit_field(word, 20, 1);
	struct indexing indexing = { before, !before || bit_field(word, 21, 1) };

	out->conditional = word >> 28 < ALWAYS;
	if (word >> 28 == UNCONDITIONAL) {
		out->flow = word >> 25 == 0x7d ? FLOW_CALL : FLOW_NEXT;
	} else if (bit_field(word, 25, 3) == 5) { /* b and bl */
		branch(out, before ? FLOW_CALL : FLOW_JUMP, 8 + sign_extend(word, 24) * 4);
	} else if ((word & 0x0ffffff0) == 0x012fff10) { /* bx */
		set(out, PC, bit_field(word, 0, 4), 0);
	} else if ((word & 0x0ffffff0) == 0x012fff30) {
		out->flow = FLOW_CALL;
	} else if ((word & 0x0fff0000) == 0x092d0000 || (word & 0x0fff0000) == 0x08bd0000) {
		transfer_list(out, load, bit_field(word, 0, 16));
	} else if ((word & 0x0e400000) == 0x04000000) {
		indexing.offset = signed_by(bit_field(word, 23, 1), bit_field(word, 0, 12));
		transfer(out, word, load, -1, indexing);
	} else if ((word & 0x0e5010d0) == 0x004000d0) { /* ldrd and strd */
		indexing.offset = signed_by(bit_field(word, 23, 1),
					    bit_field(word, 8, 4) << 4 | bit_field(word, 0, 4));
		transfer(out, word, !bit_field(word, 5, 1), (int)bit_field(word, 12, 4) + 1,
			 indexing);
	} else if ((word & 0x0e10f010) == 0x0610f000 || (word & 0x0ff000f0) == 0x07f000f0) {
		out->flow = FLOW_UNKNOWN; /* A jump through a table; udf. */
	} else if (!describe_vector_list(word, out) && bit_field(word, 26, 2) == 0) {
		describe_arm_arithmetic(word, out);
	}
}

static void describe_narrow(uint32_t half, struct instruction *out)
{
	uint32_t high_target = bit_field(half, 7, 1) << 3 | bit_field(half, 0, 3);
	uint32_t low_target = bit_field(half, 8, 3), byte = bit_field(half, 0, 8);

	if ((half & 0xf600) == 0xb400) { /* push and pop */
		bool load = bit_field(half, 11, 1);

		transfer_list(out, load, byte | bit_field(half, 8, 1) << (load ? PC : LR));
	} else if (half >> 8 == 0xb0) {
		move_sp(out, signed_by(!bit_field(half, 7, 1), 4 * bit_field(half, 0, 7)));
	} else if (half >> 11 == 0x15) { /* add rd, sp, #n */
		set(out, low_target, SP, 4 * byte);
	} else if (half >> 12 == 3) { /* adds and subs */
		set(out, low_target, low_target, signed_by(!bit_field(half, 11, 1), byte));
	} else if (half >> 8 == 0x46 || half >> 8 == 0x44) { /* mov and add */
		set(out, high_target, half >> 8 == 0x46 ? bit_field(half, 3, 4) : PC, 0);
	} else if (half >> 7 == 0x8e) { /* bx */
		set(out, PC, bit_field(half, 3, 4), 0);
	} else if (half >> 7 == 0x8f) {
		out->flow = FLOW_CALL;
	} else if (half >> 8 == 0xde || half >> 8 == 0xbe) { /* udf and bkpt */
		out->flow = FLOW_UNKNOWN;
	} else if (half >> 12 == 0xd && half >> 8 != 0xdf) {
		branch(out, FLOW_BRANCH, 4 + sign_extend(half, 8) * 2);
	} else if (half >> 11 == 0x1c) {
		branch(out, FLOW_JUMP, 4 + sign_extend(half, 11) * 2);
	} else if ((half & 0xf500) == 0xb100) { /* cbz */
		branch(out, FLOW_BRANCH,
		       4 + (bit_field(half, 9, 1) << 6 | bit_field(half, 3, 5) << 1));
	} else if (half >> 8 == 0xbf && (half & 15)) { /* it */
		out->conditional_count = 4 - (unsigned)__builtin_ctz(half);
	}
}

static void describe_wide_branch(uint32_t word, struct instruction *out)
{
	uint32_t sign = bit_field(word, 26, 1), low = bit_field(word, 0, 11) << 1;
	uint32_t j1 = bit_field(word, 13, 1), j2 = bit_field(word, 11, 1);

	if (bit_field(word, 14, 1))
		out->flow = FLOW_CALL;
	else if (bit_field(word, 12, 1))
		branch(out, FLOW_JUMP,
		       4 + sign_extend(sign << 24 | (j1 == sign) << 23 | (j2 == sign) << 22 |
					       bit_field(word, 16, 10) << 12 | low,
				       25));
	else if (bit_field(word, 22, 4) < ALWAYS)
		branch(out, FLOW_BRANCH,
		       4 + sign_extend(sign << 20 | j2 << 19 | j1 << 18 |
					       bit_field(word, 16, 6) << 12 | low,
				       21));
}

static void describe_wide_arithmetic(uint32_t word, struct instruction *out)
{
	uint32_t target = bit_field(word, 8, 4), base = bit_field(word, 16, 4);
	uint32_t amount =
		bit_field(word, 26, 1) << 11 | bit_field(word, 12, 3) << 8 | (word & 0xff);
	uint32_t plain = word & 0xfbf00000, shifted = word & 0xfbe00000;

	if (target == PC) /* A comparison. */
		return;
	if (plain == 0xf2000000 || plain == 0xf2a00000) { /* addw and subw */
		set(out, target, base, signed_by(plain == 0xf2000000, amount));
	} else if ((shifted == 0xf1000000 || shifted == 0xf1a00000) &&
		   (amount < 0x100 || amount >= 0x400)) {
		if (amount >= 0x400)
			amount = rotate_right(0x80 | (amount & 0x7f), amount >> 7);
		set(out, target, base, signed_by(shifted == 0xf1000000, amount));
	} else {
		set(out, target, PC, 0);
	}
}

static void describe_wide(uint32_t word, struct instruction *out)
{
	bool load = bit_field(word, 20, 1);

	if (word >> 16 == 0xe92d || word >> 16 == 0xe8bd) {
		transfer_list(out, load, bit_field(word, 0, 16));
	} else if ((word & 0xfff0ffe0) == 0xe8d0f000) { /* tbb and tbh */
		out->flow = FLOW_UNKNOWN;
	} else if ((word & 0xfe400000) == 0xe8400000 && (word & 0x01200000)) { /* ldrd and strd */
		transfer(out, word, load, (int)bit_field(word, 8, 4),
			 (struct indexing){ bit_field(word, 24, 1), bit_field(word, 21, 1),
					    signed_by(bit_field(word, 23, 1), 4 * (word & 0xff)) });
	} else if ((word & 0xffe00800) == 0xf8400800) {
		transfer(out, word, load, -1,
			 (struct indexing){ bit_field(word, 10, 1), bit_field(word, 8, 1),
					    signed_by(bit_field(word, 9, 1), word & 0xff) });
	} else if ((word & 0xffe00000) == 0xf8c00000) {
		transfer(out, word, load, -1, (struct indexing){ true, false, word & 0xfff });
	} else if ((word & 0xfff0f000) == 0xf850f000) { /* A jump through a table. */
		out->flow = FLOW_UNKNOWN;
	} else if ((word & 0xf8008000) == 0xf0008000) {
		describe_wide_branch(word, out);
	} else if ((word & 0xf8008000) == 0xf0000000 || word >> 25 == 0x75) {
		describe_wide_arithmetic(word, out);
	} else if (word >> 28 == ALWAYS) {
		describe_vector_list(word, out);
	}
}

bool decode_arm(struct cursor *code, bool thumb, struct instruction *out)
{
	uint16_t first, second;

	if (!cursor_u16(code, &first))
		return false;
	if (thumb && first >> 11 < 0x1d) {
		describe_narrow(first, out);
		return true;
	}
	if (!cursor_u16(code, &second))
		return false;
	if (thumb)
		describe_wide((uint32_t)first << 16 | second, out);
	else
		describe_arm((uint32_t)second << 16 | first, out);
	return true;
}
