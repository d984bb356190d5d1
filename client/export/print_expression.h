/*
 * The C expressions in a tracepoint's "print fmt" line, parsed into a tree. What is not understood
 * either fails the parse or becomes a node that has no value.
 */
#pragma once

#include "client/perfdata/tracepoint.h"

enum expression_kind {
	EXPRESSION_UNKNOWN, /* Such as an enumerator that the kernel left unresolved. */
	EXPRESSION_NUMBER,
	EXPRESSION_TEXT,
	EXPRESSION_FIELD,
	EXPRESSION_ELEMENT, /* Of `field`, at the index that the operand gives. */
	EXPRESSION_CAST, /* To `number` bytes. */
	EXPRESSION_UNARY,
	EXPRESSION_BINARY,
	EXPRESSION_CHOICE,
	EXPRESSION_CALL, /* Of the function `text`. */
	EXPRESSION_LIST,
};

struct expression {
	enum expression_kind kind;
	char sign[3]; /* The operator. */
	bool is_signed; /* Of a cast. */
	bool compares_unsigned; /* Its type is unsigned, and no smaller than int. */
	uint64_t number;
	char *text;
	const struct tracepoint_field *field;
	VEC(struct expression *) operands;
};

/* A list of the format string and its arguments; NULL if there is none that can be parsed. */
struct expression *print_expression_parse(const struct tracepoint *tracepoint);
void print_expression_free(struct expression *expression);

/* `raw` is a sample's data. Fails if the expression has no numeric value. */
bool print_expression_number(const struct expression *expression, struct cursor raw,
			     uint64_t *value);
/* Keeps the low `size` bytes, and extends them again. */
uint64_t print_expression_narrow(uint64_t value, uint64_t size, bool is_signed);
