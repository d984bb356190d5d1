/* Finds the length of any x86 instruction, and the meaning of the few that handle a frame. */
#include "common/unwind/instruction.h"

#define PREFIXES_MAX 14

enum { SP = 4, BP = 5, NO_BASE = 16 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { MAP_0F = 0x100, MAP_OTHER = 0x200 };

/*
 * What follows each opcode: nothing (.), a ModRM operand (m), an immediate of one byte (b), two
 * (w), the operand size (z), that or eight (v) or the address size (o), or ModRM and then b (B), z
 * (Z) or one of these for `test` alone (t). The rest are prefixes (p) and not followed (x).
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
				     "mmmmbzxxmmmmbzxx"
				     "mmmmbzpxmmmmbzpx"
				     "mmmmbzpxmmmmbzpx"
				     "................"
				     "................"
				     "xxxmppppzZbB...."
				     "bbbbbbbbbbbbbbbb"
				     "BZxBmmmmmmmmmmmm"
				     "..........x....."
				     "oooo....bz......"
				     "bbbbbbbbvvvvvvvv"
				     "BBw.xxBZx.xxxbxx"
				     "mmmmxxx.mmmmmmmm"
				     "bbbbbbbbzzxb...."
				     "pxppx.tt......mm";
static const char two_byte_forms[] = "mmmmx.xxxxxxxmxx"
				     "mmmmmmmmmmmmmmmm"
				     "xxxxxxxxmmmmmmmm"
				     "x.x..xxxmxBxxxxx"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "BBBBmmm.mmxxmmmm"
				     "zzzzzzzzzzzzzzzz"
				     "mmmmmmmmmmmmmmmm"
				     "xx.mBmxxxxxmBmmm"
				     "mmmmmmmmmxBmmmmm"
				     "mmBmBBBm........"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmm"
				     "mmmmmmmmmmmmmmmx";

struct parts {
	unsigned word;
	bool short_operand;
	bool short_address;
	uint8_t rex;
	unsigned opcode;
	bool direct; /* The ModRM operand is the register `base`, and not memory. */
	unsigned reg;
	unsigned base; /* NO_BASE unless the address is one register plus a displacement. */
	bool indexed;
	int64_t displacement;
	int64_t immediate;
};

static bool read_signed(struct cursor *code, size_t size, int64_t *value)
{
	uint64_t raw;

	if (!cursor_uint(code, size, &raw))
		return false;
	*value = sign_extend(raw, 8 * (unsigned)size);
	return true;
}

static bool read_modrm(struct cursor *code, struct parts *parts)
{
	uint8_t modrm, sib;
	unsigned mode, base;

	if (!cursor_u8(code, &modrm) || (parts->short_address && parts->word == 4))
		return false;
	mode = modrm >> 6;
	base = modrm & 7;
	parts->direct = mode == 3;
	parts->reg = (modrm >> 3 & 7) | (parts->rex & REX_R ? 8 : 0);
	if (!parts->direct && base == SP) {
		if (!cursor_u8(code, &sib))
			return false;
		base = sib & 7;
		parts->indexed = (sib >> 3 & 7) != SP || (parts->rex & REX_X);
	}
	if (mode == 0 && base == BP)
		return read_signed(code, 4, &parts->displacement);
	if (!parts->indexed)
		parts->base = base | (parts->rex & REX_B ? 8 : 0);
	return mode == 0 || mode == 3 || read_signed(code, mode == 1 ? 1 : 4, &parts->displacement);
}

static bool read_operands(struct cursor *code, char form, struct parts *parts)
{
	size_t sized = parts->short_operand && !(parts->rex & REX_W) ? 2 : 4;

	if (strchr("mBZt", form) && !read_modrm(code, parts))
		return false;
	switch (form) {
	case 't':
		return (parts->reg & 7) > 1 || cursor_skip(code, parts->opcode & 1 ? sized : 1);
	case 'b':
	case 'B':
		return read_signed(code, 1, &parts->immediate);
	case 'z':
	case 'Z':
		return read_signed(code, sized, &parts->immediate);
	case 'w':
		return cursor_skip(code, 2);
	case 'v':
		return cursor_skip(code, parts->rex & REX_W ? 8 : sized);
	case 'o':
		return cursor_skip(code, parts->short_address ? parts->word / 2 : parts->word);
	default:
		return form == '.' || form == 'm';
	}
}

/* VEX and EVEX instructions name their opcode map in the prefix. */
static bool read_vector(struct cursor *code, uint8_t prefix, struct parts *parts)
{
	uint8_t first, opcode;
	unsigned map;

	if (!cursor_u8(code, &first) || !cursor_skip(code, prefix == 0x62 ? 2 : prefix == 0xc4) ||
	    !cursor_u8(code, &opcode))
		return false;
	map = prefix == 0xc5 ? 1 : first & 7;
	parts->opcode = MAP_OTHER;
	if (map == 1 && opcode == 0x77)
		return true;
	return read_operands(
		code, map == 3 || (map == 1 && two_byte_forms[opcode] == 'B') ? 'B' : 'm', parts);
}

static bool read_parts(struct cursor *code, struct parts *parts)
{
	uint8_t byte;

	for (unsigned count = 0;; count++) {
		if (count > PREFIXES_MAX || !cursor_u8(code, &byte))
			return false;
		if (parts->word == 8 && byte >> 4 == 4)
			parts->rex = byte;
		else if (one_byte_forms[byte] != 'p')
			break;
		parts->short_operand |= byte == 0x66;
		parts->short_address |= byte == 0x67;
	}
	parts->opcode = byte;
	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62)
		return read_vector(code, byte, parts);
	if (byte != 0x0f)
		return read_operands(code, one_byte_forms[byte], parts);
	if (!cursor_u8(code, &byte) || ((byte == 0x38 || byte == 0x3a) && !cursor_skip(code, 1)))
		return false;
	parts->opcode = MAP_0F | byte;
	return read_operands(code, two_byte_forms[byte], parts);
}

static enum role role_of(unsigned number)
{
	if (number == SP)
		return ROLE_SP;
	return number == BP ? ROLE_FP : ROLE_NONE;
}

static void push(struct instruction *out, const struct parts *parts, enum role subject)
{
	instruction_add(out, EFFECT_SET, ROLE_SP, ROLE_SP, -(int64_t)parts->word);
	instruction_add(out, EFFECT_STORE, subject, ROLE_SP, 0);
}

static void pop(struct instruction *out, const struct parts *parts, enum role subject)
{
	instruction_add(out, EFFECT_LOAD, subject, ROLE_SP, 0);
	instruction_add(out, EFFECT_SET, ROLE_SP, ROLE_SP, parts->word);
}

static void describe_arithmetic(const struct parts *parts, struct instruction *out)
{
	enum { ADD = 0, SUB = 5, CMP = 7 };
	enum role operand = parts->direct ? role_of(parts->base) : ROLE_NONE;
	bool immediate = parts->opcode >= 0x80;
	unsigned operation = immediate ? parts->reg & 7 : parts->opcode >> 3;

	if (operation == CMP)
		return;
	if (immediate && (operation == ADD || operation == SUB))
		instruction_add(out, EFFECT_SET, operand, operand,
				operation == ADD ? parts->immediate : -parts->immediate);
	else
		instruction_add(out, EFFECT_SET,
				!immediate && (parts->opcode & 2) ? role_of(parts->reg) : operand,
				ROLE_NONE, 0);
}

static void describe_data(const struct parts *parts, struct instruction *out)
{
	enum role reg = role_of(parts->reg), base = role_of(parts->base);
	enum role in_opcode = role_of((parts->opcode & 7) | (parts->rex & REX_B ? 8 : 0));
	unsigned opcode = parts->opcode;

	if (opcode >> 3 == 0x50 >> 3) {
		push(out, parts, in_opcode);
	} else if (opcode >> 3 == 0x58 >> 3) {
		pop(out, parts, in_opcode);
	} else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
		   (opcode == 0xff && (parts->reg & 7) == 6)) {
		push(out, parts, ROLE_NONE);
	} else if (opcode == 0x8f || opcode == 0x9d) {
		pop(out, parts, ROLE_NONE);
	} else if (opcode == 0xc9) { /* leave */
		instruction_add(out, EFFECT_SET, ROLE_SP, ROLE_FP, 0);
		pop(out, parts, ROLE_FP);
	} else if (opcode == 0x89 && parts->direct) { /* mov */
		instruction_add(out, EFFECT_SET, base, reg, 0);
	} else if (opcode == 0x89) {
		instruction_add(out, EFFECT_STORE, reg, base, parts->displacement);
	} else if (opcode == 0x8b && !parts->direct) {
		instruction_add(out, EFFECT_LOAD, reg, base, parts->displacement);
	} else if (opcode == 0x8b || opcode == 0x8d) { /* mov, lea */
		instruction_add(out, EFFECT_SET, reg, base, parts->displacement);
	} else if (opcode == 0x81 || opcode == 0x83 || (opcode < 0x40 && (opcode & 5) == 1)) {
		describe_arithmetic(parts, out);
	}
}

/* The first PLT entry pushes a second word for the resolver, which takes both off. */
static bool follows_push_of_table_entry(struct cursor start)
{
	uint16_t opcode;

	return start.position >= 6 && cursor_seek(&start, start.position - 6) &&
	       cursor_u16(&start, &opcode) && (opcode == 0x35ff || opcode == 0xb3ff);
}

static enum flow flow_of(const struct parts *parts)
{
	enum { BX = 3 };
	unsigned opcode = parts->opcode, extension = parts->reg & 7;
	bool through_table = !parts->direct && !parts->indexed &&
			     (parts->base == NO_BASE || (parts->word == 4 && parts->base == BX));

	if (opcode >> 4 == 7 || opcode >> 4 == (MAP_0F | 0x80) >> 4 || opcode >> 2 == 0xe0 >> 2)
		return FLOW_BRANCH;
	if (opcode == 0xe9 || opcode == 0xeb)
		return FLOW_JUMP;
	if (opcode == 0xe8 || (opcode == 0xff && extension == 2))
		return FLOW_CALL;
	if (opcode == 0xc2 || opcode == 0xc3)
		return FLOW_RETURN;
	if (opcode == 0xff && extension >= 3 && extension <= 5)
		return extension == 4 && through_table ? FLOW_TAIL_CALL : FLOW_UNKNOWN;
	if (opcode == 0x90 || opcode == (MAP_0F | 0x1e) || opcode == (MAP_0F | 0x1f))
		return FLOW_PADDING;
	/* Zeros are data, although they decode. */
	return opcode == 0 && parts->base == 0 && parts->reg == 0 ? FLOW_UNKNOWN : FLOW_NEXT;
}

static bool decode(struct cursor *code, unsigned word, struct instruction *out)
{
	struct parts parts = { .word = word, .base = NO_BASE };
	struct cursor start = *code;

	if (!read_parts(code, &parts))
		return false;
	out->flow = flow_of(&parts);
	out->target = (int64_t)(code->position - start.position) + parts.immediate;
	if (out->flow == FLOW_NEXT)
		describe_data(&parts, out);
	if (out->flow == FLOW_TAIL_CALL && follows_push_of_table_entry(start))
		instruction_add(out, EFFECT_SET, ROLE_SP, ROLE_SP, 2 * word);
	/* A call to the next instruction only pushes its address. */
	if (parts.opcode == 0xe8 && parts.immediate == 0 && word == 4) {
		out->flow = FLOW_NEXT;
		push(out, &parts, ROLE_NONE);
	}
	return true;
}

bool decode_x86_64(struct cursor *code, bool thumb, struct instruction *instruction)
{
	return decode(code, 8, instruction);
}

bool decode_x86(struct cursor *code, bool thumb, struct instruction *instruction)
{
	return decode(code, 4, instruction);
}
