#include "client/export/print_expression.h"

#include <ctype.h>

#include "common/base/text.h"

/* These bound the depth of the tree, and with it that of every recursion over it. */
#define NESTING_MAX 200
#define OPERATORS_MAX 2000

struct parser {
	const struct tracepoint *tracepoint;
	const char *at;
	unsigned nesting;
	unsigned operators;
};

/* From the loosest to the tightest. An operator stands before any that is a prefix of it. */
static const struct binary_operator {
	const char *sign;
	int level;
} binary_operators[] = {
	{ "||", 1 }, { "&&", 2 }, { "|", 3 },  { "^", 4 },  { "&", 5 },	 { "==", 6 },
	{ "!=", 6 }, { "<<", 8 }, { ">>", 8 }, { "<=", 7 }, { ">=", 7 }, { "<", 7 },
	{ ">", 7 },  { "+", 9 },  { "-", 9 },  { "*", 10 }, { "/", 10 }, { "%", 10 },
};

void print_expression_free(struct expression *expression)
{
	if (!expression)
		return;
	VEC_FOR_EACH (operand, &expression->operands)
		print_expression_free(*operand);
	vec_deinit(&expression->operands);
	free(expression->text);
	free(expression);
}

uint64_t print_expression_narrow(uint64_t value, uint64_t size, bool is_signed)
{
	unsigned spare = size && size < 8 ? 64 - 8 * (unsigned)size : 0;

	return is_signed ? (uint64_t)((int64_t)(value << spare) >> spare) : value << spare >> spare;
}

static bool apply_binary(const struct expression *binary, uint64_t a, uint64_t b, uint64_t *value)
{
	const char *sign = binary->sign;
	int order = binary->compares_unsigned ? COMPARE(a, b) : COMPARE((int64_t)a, (int64_t)b);
	bool doubled = sign[1] == sign[0], or_equal = sign[1] == '=' && a == b;

	switch (sign[0]) {
	case '|':
		*value = doubled ? a || b : a | b;
		break;
	case '&':
		*value = doubled ? a && b : a & b;
		break;
	case '^':
		*value = a ^ b;
		break;
	case '=':
		*value = a == b;
		break;
	case '!':
		*value = a != b;
		break;
	case '<':
		*value = doubled ? a << (b & 63) : order < 0 || or_equal;
		break;
	case '>':
		*value = doubled ? a >> (b & 63) : order > 0 || or_equal;
		break;
	case '+':
		*value = a + b;
		break;
	case '-':
		*value = a - b;
		break;
	case '*':
		*value = a * b;
		break;
	default:
		if (!b)
			return false;
		*value = sign[0] == '/' ? a / b : a % b;
	}
	return true;
}

static bool read_element(const struct tracepoint_field *field, struct cursor raw, uint64_t index,
			 uint64_t *value)
{
	struct cursor array, before;

	if (!tracepoint_field_bytes(field, raw, &array) ||
	    !cursor_array(&array, index, field->element_size, &before) ||
	    !cursor_uint(&array, field->element_size, value))
		return false;
	*value = print_expression_narrow(*value, field->element_size, field->is_signed);
	return true;
}

static bool call_number(const struct expression *call, struct cursor raw, uint64_t *value)
{
	struct cursor array;

	if (text_equal(call->text, "__builtin_expect") && call->operands.count)
		return print_expression_number(call->operands.items[0], raw, value);

	if (!text_ends_with(call->text, "dynamic_array_len") || !call->field ||
	    !tracepoint_field_bytes(call->field, raw, &array))
		return false;
	*value = cursor_left(&array);
	return true;
}

bool print_expression_number(const struct expression *expression, struct cursor raw,
			     uint64_t *value)
{
	struct expression *const *operands = expression->operands.items;
	uint64_t first, second;

	*value = expression->number;
	if (expression->kind == EXPRESSION_FIELD)
		return tracepoint_field_number(expression->field, raw, value);
	if (expression->kind == EXPRESSION_CALL)
		return call_number(expression, raw, value);
	if (!expression->operands.count || !print_expression_number(operands[0], raw, &first))
		return expression->kind == EXPRESSION_NUMBER;
	switch (expression->kind) {
	case EXPRESSION_ELEMENT:
		return read_element(expression->field, raw, first, value);
	case EXPRESSION_CAST:
		*value = print_expression_narrow(first, expression->number, expression->is_signed);
		return true;
	case EXPRESSION_UNARY:
		*value = *expression->sign == '-' ? -first :
			 *expression->sign == '~' ? ~first :
						    !first;
		return true;
	case EXPRESSION_BINARY:
		return print_expression_number(operands[1], raw, &second) &&
		       apply_binary(expression, first, second, value);
	case EXPRESSION_CHOICE:
		return print_expression_number(operands[first ? 1 : 2], raw, value);
	default:
		return false;
	}
}

static struct expression *make(enum expression_kind kind)
{
	struct expression *expression = NEW(struct expression);

	expression->kind = kind;
	return expression;
}

static struct expression *give_up(struct expression *expression)
{
	print_expression_free(expression);
	return NULL;
}

/* Frees the expression if the operand failed to parse. Either may be NULL. */
static struct expression *with(struct expression *expression, struct expression *operand)
{
	if (!expression || !operand) {
		print_expression_free(operand);
		return give_up(expression);
	}
	vec_push(&expression->operands, operand);
	if (expression->kind == EXPRESSION_BINARY)
		expression->compares_unsigned |= operand->compares_unsigned;
	return expression;
}

/* Flag tables hold thousands of operators on constants. */
static struct expression *fold(struct parser *parser, struct expression *expression)
{
	uint64_t value;

	if (!expression)
		return NULL;
	VEC_FOR_EACH (operand, &expression->operands)
		if ((*operand)->kind != EXPRESSION_NUMBER)
			return ++parser->operators <= OPERATORS_MAX ? expression :
								      give_up(expression);

	bool known = print_expression_number(expression, cursor_make(NULL, 0), &value);
	bool compares_unsigned = expression->compares_unsigned;

	print_expression_free(expression);
	expression = make(known ? EXPRESSION_NUMBER : EXPRESSION_UNKNOWN);
	expression->number = value;
	expression->compares_unsigned = compares_unsigned;
	return expression;
}

static char peek(struct parser *parser)
{
	parser->at += strspn(parser->at, " \t\n");
	return *parser->at;
}

static bool take(struct parser *parser, const char *token)
{
	const char *after = peek(parser) ? text_after(parser->at, token) : NULL;

	if (after)
		parser->at = after;
	return after;
}

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

/* Empty if no word is next. The caller frees it. */
static char *take_word(struct parser *parser)
{
	const char *start = (peek(parser), parser->at);

	while (is_word_character(*parser->at))
		parser->at++;
	return xstrndup(start, (size_t)(parser->at - start));
}

static struct expression *parse_expression(struct parser *parser);
static struct expression *parse_operand(struct parser *parser);

static struct expression *parse_items(struct parser *parser, struct expression *list,
				      const char *end)
{
	while (list && !(*end ? take(parser, end) : !peek(parser))) {
		list = with(list, parse_expression(parser));
		take(parser, ",");
	}
	return list;
}

static struct expression *parse_text(struct parser *parser)
{
	AUTO(bytes_deinit) struct bytes text = { 0 };

	while (take(parser, "\"")) {
		for (; *parser->at != '"'; parser->at++) {
			bool escaped = *parser->at == '\\';

			parser->at += escaped;
			if (!*parser->at)
				return NULL;
			bytes_u8(&text,
				 escaped && strchr("nt", *parser->at) ? ' ' : (uint8_t)*parser->at);
		}
		parser->at++;
	}

	struct expression *expression = make(EXPRESSION_TEXT);

	expression->text = xstrdup(bytes_string(&text));
	return expression;
}

static struct expression *parse_character(struct parser *parser)
{
	if (!parser->at[0] || parser->at[1] != '\'')
		return NULL;

	struct expression *expression = make(EXPRESSION_NUMBER);

	expression->number = (uint8_t)*parser->at;
	parser->at += 2;
	return expression;
}

static struct expression *parse_field(struct parser *parser)
{
	AUTO_FREE char *name = take_word(parser);
	struct expression *expression = make(EXPRESSION_FIELD);

	expression->field = tracepoint_find_field(parser->tracepoint, name);
	if (!expression->field)
		return give_up(expression);
	expression->compares_unsigned =
		!expression->field->is_signed && expression->field->element_size >= 4;
	if (!take(parser, "["))
		return expression;
	expression->kind = EXPRESSION_ELEMENT;
	expression = with(expression, parse_expression(parser));
	return take(parser, "]") ? expression : give_up(expression);
}

/* The __get_ functions take the bare name of a field, and all but one stand for that field. */
static struct expression *parse_call(struct parser *parser, const char *function)
{
	struct expression *call =
		text_after(function, "__get_") ? parse_field(parser) : make(EXPRESSION_CALL);

	if (!call)
		return NULL;
	if (text_ends_with(function, "_len"))
		call->kind = EXPRESSION_CALL;
	call->text = xstrdup(function);
	return parse_items(parser, call, ")");
}

static struct expression *parse_word(struct parser *parser)
{
	AUTO_FREE char *word = take_word(parser);

	if (!*word)
		return NULL;
	if (text_equal(word, "REC") && take(parser, "->"))
		return parse_field(parser);
	if (take(parser, "("))
		return parse_call(parser, word);

	bool is_number = isdigit((unsigned char)*word);
	struct expression *expression = make(is_number ? EXPRESSION_NUMBER : EXPRESSION_UNKNOWN);

	expression->number = is_number ? strtoull(word, NULL, 0) : 0;
	return expression;
}

static void apply_type_word(struct expression *cast, const char *word)
{
	const char *name = word + strspn(word, "_");
	uint32_t bits;

	if ((*name == 'u' || *name == 's') && parse_u32(name + 1, &bits)) {
		cast->number = bits / 8;
		cast->is_signed = *name == 's';
	} else if (text_equal(word, "char") || text_equal(word, "short")) {
		cast->number = *word == 'c' ? 1 : 2;
	} else if (text_equal(word, "unsigned")) {
		cast->is_signed = false;
	} else if (!text_equal(word, "int") && !text_equal(word, "const")) {
		cast->number = 8;
	}
}

/* After "(": words and stars, ")", and the start of an operand. NULL, and no move, if it is not. */
static struct expression *take_cast(struct parser *parser)
{
	struct expression cast = { .kind = EXPRESSION_CAST, .number = 4, .is_signed = true };
	struct parser ahead = *parser;

	if (!isalpha((unsigned char)peek(&ahead)) && peek(&ahead) != '_')
		return NULL;
	while (is_word_character(peek(&ahead)) || peek(&ahead) == '*') {
		AUTO_FREE char *word = take(&ahead, "*") ? xstrdup("*") : take_word(&ahead);

		apply_type_word(&cast, word);
	}
	if (!take(&ahead, ")") || !peek(&ahead) ||
	    !(is_word_character(peek(&ahead)) || strchr("(~!-\"", peek(&ahead))))
		return NULL;
	*parser = ahead;
	cast.compares_unsigned = !cast.is_signed && cast.number >= 4;
	return xmemdup(&cast, sizeof cast);
}

static struct expression *parse_parenthesis(struct parser *parser)
{
	if (take(parser, "REC)->"))
		return parse_field(parser);

	struct expression *expression = take_cast(parser);

	if (expression)
		return fold(parser, with(expression, parse_operand(parser)));
	expression = parse_expression(parser);
	return take(parser, ")") ? expression : give_up(expression);
}

static struct expression *parse_any_operand(struct parser *parser)
{
	char first = peek(parser);

	if (first == '"')
		return parse_text(parser);
	if (take(parser, "'"))
		return parse_character(parser);
	if (take(parser, "("))
		return parse_parenthesis(parser);
	if (take(parser, "{"))
		return parse_items(parser, make(EXPRESSION_LIST), "}");
	if (!take(parser, "-") && !take(parser, "~") && !take(parser, "!"))
		return parse_word(parser);

	struct expression *unary = make(EXPRESSION_UNARY);

	unary->sign[0] = first;
	return fold(parser, with(unary, parse_operand(parser)));
}

static struct expression *nested(struct parser *parser,
				 struct expression *(*parse)(struct parser *))
{
	struct expression *expression = ++parser->nesting <= NESTING_MAX ? parse(parser) : NULL;

	parser->nesting--;
	return expression;
}

static struct expression *parse_operand(struct parser *parser)
{
	return nested(parser, parse_any_operand);
}

static const struct binary_operator *take_operator(struct parser *parser, int lowest_level)
{
	for (size_t i = 0; peek(parser) && i < ARRAY_SIZE(binary_operators); i++) {
		const struct binary_operator *found = &binary_operators[i];

		if (text_after(parser->at, found->sign))
			return found->level >= lowest_level && take(parser, found->sign) ? found :
											   NULL;
	}
	return NULL;
}

static struct expression *parse_binary(struct parser *parser, int lowest_level)
{
	struct expression *left = parse_operand(parser);
	const struct binary_operator *found;

	while (left && (found = take_operator(parser, lowest_level))) {
		struct expression *binary = with(make(EXPRESSION_BINARY), left);

		memcpy(binary->sign, found->sign, strlen(found->sign));
		left = fold(parser, with(binary, parse_binary(parser, found->level + 1)));
	}
	return left;
}

static struct expression *parse_choice(struct parser *parser)
{
	struct expression *expression = parse_binary(parser, 1);

	if (!expression || !take(parser, "?"))
		return expression;
	expression = with(with(make(EXPRESSION_CHOICE), expression), parse_expression(parser));
	if (!expression || !take(parser, ":"))
		return give_up(expression);
	return fold(parser, with(expression, parse_expression(parser)));
}

static struct expression *parse_expression(struct parser *parser)
{
	return nested(parser, parse_choice);
}

struct expression *print_expression_parse(const struct tracepoint *tracepoint)
{
	static const char label[] = "\nprint fmt:";
	const char *line = strstr(tracepoint->format, label);

	if (!line)
		return NULL;

	struct parser parser = { .tracepoint = tracepoint, .at = line + strlen(label) };
	struct expression *list = parse_items(&parser, make(EXPRESSION_LIST), "");

	if (list && list->operands.count && list->operands.items[0]->kind == EXPRESSION_TEXT)
		return list;
	return give_up(list);
}
