/* The grammar is that of the Itanium C++ ABI. Types are only skipped, and never printed. */
#include "preload/sys/demangle.h"

#include <string.h>

enum { MAX_NESTING = 24, MAX_NUMBER = 1 << 16, RUST_HASH_LENGTH = 17 };

struct parser {
	const char *at;
	struct writer *out;
	size_t start;	/* the length of `out` before this name */
	int type_depth; /* nothing is written while a type is being skipped */
	int nesting;
	bool after_lambda;
};

/* NOLINTBEGIN(misc-no-recursion): the grammar is recursive, and MAX_NESTING bounds the depth. */
static bool parse_name(struct parser *parser);
static bool skip_type(struct parser *parser);

static bool is_among(char character, const char *set)
{
	return character && strchr(set, character);
}

static bool is_digit(char character)
{
	return character >= '0' && character <= '9';
}

static bool accept(struct parser *parser, const char *text)
{
	size_t length = strlen(text);
	bool found = !strncmp(parser->at, text, length);

	parser->at += found ? length : 0;
	return found;
}

static size_t parse_number(struct parser *parser)
{
	size_t number = 0;

	while (is_digit(*parser->at) && number < MAX_NUMBER)
		number = number * 10 + (size_t)(*parser->at++ - '0');
	return number;
}

/* Returns false if the part is not to be written. */
static bool begin_part(struct parser *parser)
{
	if (parser->type_depth)
		return false;
	writer_text(parser->out, parser->out->length > parser->start ? "::" : "");
	parser->after_lambda = false;
	return true;
}

/* Rust spells the characters that a symbol cannot hold as $LT$ and the like. */
static void write_identifier(struct writer *out, const char *text, const char *end)
{
	static const char escapes[][2][6] = {
		{ "..", "::" },	  { "$LT$", "<" },  { "$GT$", ">" },  { "$LP$", "(" },
		{ "$RP$", ")" },  { "$RF$", "&" },  { "$BP$", "*" },  { "$C$", "," },
		{ "$u20$", " " }, { "$u5b$", "[" }, { "$u5d$", "]" }, { "$u7b$", "{" },
		{ "$u7d$", "}" }, { "$u3b$", ";" }, { "$u2b$", "+" }, { "$u27$", "'" },
	};

	text += text[0] == '_' && text[1] == '$';
	while (text < end) {
		size_t i = *text == '$' || *text == '.' ? 0 : ARRAY_LENGTH(escapes);

		while (i < ARRAY_LENGTH(escapes) &&
		       strncmp(text, escapes[i][0], strlen(escapes[i][0])) != 0)
			i++;
		if (i == ARRAY_LENGTH(escapes)) {
			writer_bytes(out, text++, 1);
		} else {
			writer_text(out, escapes[i][1]);
			text += strlen(escapes[i][0]);
		}
	}
}

static bool parse_identifier(struct parser *parser, bool shown)
{
	size_t length = parse_number(parser);
	const char *text = parser->at;

	if (!length || strnlen(text, length) < length)
		return false;
	parser->at += length;
	bool is_hash = length == RUST_HASH_LENGTH && *text == 'h' &&
		       strspn(text + 1, "0123456789abcdef") == length - 1;
	bool is_anonymous = !strncmp(text, "_GLOBAL__N", strlen("_GLOBAL__N"));

	/* What follows a lambda is only the compiler's name for its body. */
	if (shown && !is_hash && !is_anonymous && !parser->after_lambda && begin_part(parser))
		write_identifier(parser->out, text, parser->at);
	return true;
}

static bool skip_types_through_e(struct parser *parser)
{
	while (!accept(parser, "E"))
		if (!skip_type(parser))
			return false;
	return true;
}

/* A reference to an earlier part or to a template parameter, such as S1_ or T_. */
static bool skip_reference(struct parser *parser)
{
	parser->at += strspn(parser->at, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
	return accept(parser, "_");
}

/* A constructor or destructor has the name of its class, which is the last part so far. */
static void write_structor(struct parser *parser, bool is_destructor)
{
	char name[64];
	const char *whole = parser->out->text + parser->start, *colon = strrchr(whole, ':');

	writer_print(name, sizeof(name), "%s", colon ? colon + 1 : whole);
	if (begin_part(parser))
		writer_format(parser->out, "%s%s", is_destructor ? "~" : "", name);
}

static bool parse_lambda(struct parser *parser)
{
	if (!skip_types_through_e(parser))
		return false;
	size_t number = is_digit(*parser->at) ? parse_number(parser) + 2 : 1;

	if (begin_part(parser)) {
		writer_format(parser->out, "{lambda#%zu}", number);
		parser->after_lambda = true;
	}
	return accept(parser, "_");
}

/* Parts that have a code of two letters. */
static bool parse_abbreviation(struct parser *parser)
{
	static const char codes[][2][18] = {
		{ "St", "std" },
		{ "Sa", "std::allocator" },
		{ "Sb", "std::basic_string" },
		{ "Ss", "std::string" },
		{ "Si", "std::istream" },
		{ "So", "std::ostream" },
		{ "Sd", "std::iostream" },
		{ "nw", "operator new" },
		{ "na", "operator new[]" },
		{ "cl", "operator()" },
		{ "ix", "operator[]" },
		{ "aS", "operator=" },
		{ "pl", "operator+" },
		{ "pL", "operator+=" },
		{ "ls", "operator<<" },
		{ "rs", "operator>>" },
		{ "ml", "operator*" },
		{ "pp", "operator++" },
	};

	for (size_t i = 0; i < ARRAY_LENGTH(codes); i++) {
		if (accept(parser, codes[i][0])) {
			if (!parser->after_lambda && begin_part(parser))
				writer_text(parser->out, codes[i][1]);
			return true;
		}
	}
	return false;
}

static bool parse_unqualified(struct parser *parser)
{
	const char *at = parser->at;

	if (is_digit(*at) || accept(parser, "L"))
		return parse_identifier(parser, true);
	if (is_among(*at, "CD") && is_digit(at[1])) {
		parser->at += 2;
		write_structor(parser, *at == 'D');
		return true;
	}
	if (accept(parser, "Ul"))
		return parse_lambda(parser);
	if (parse_abbreviation(parser))
		return true;
	return parser->type_depth && (accept(parser, "S") || accept(parser, "T")) &&
	       skip_reference(parser);
}

/* One part of a qualified name, with its ABI tags and template arguments. */
static bool parse_part(struct parser *parser)
{
	bool valid = parse_unqualified(parser);

	while (valid && accept(parser, "B"))
		valid = parse_identifier(parser, false);
	return valid && (!accept(parser, "I") || skip_types_through_e(parser));
}

static bool parse_any_name(struct parser *parser)
{
	/* What is local to a function: that function, its parameters, and then the name. */
	if (accept(parser, "Z"))
		return parse_name(parser) && skip_types_through_e(parser) && parse_name(parser);
	if (!accept(parser, "N"))
		return (strncmp(parser->at, "St", 2) != 0 || parse_abbreviation(parser)) &&
		       parse_part(parser);
	parser->at += strspn(parser->at, "rVKRO");
	while (!accept(parser, "E"))
		if (!parse_part(parser))
			return false;
	return true;
}

static bool parse_name(struct parser *parser)
{
	bool valid = ++parser->nesting < MAX_NESTING && parse_any_name(parser);

	parser->nesting--;
	return valid;
}

static bool skip_literal(struct parser *parser)
{
	if (accept(parser, "_Z"))
		return parse_name(parser) && skip_types_through_e(parser);
	if (!skip_type(parser))
		return false;
	parser->at += strspn(parser->at, "n0123456789abcdef");
	return accept(parser, "E");
}

/* Of expressions, this knows only the address of a function or a member. */
static bool skip_any_type(struct parser *parser)
{
	do
		parser->at += strspn(parser->at, "rVKPROM");
	while (accept(parser, "Dp") || accept(parser, "Do"));
	if (accept(parser, "D") || (*parser->at >= 'a' && *parser->at <= 'z')) {
		bool is_builtin = *parser->at >= 'a' && *parser->at <= 'z';

		parser->at += is_builtin;
		return is_builtin;
	}
	if (accept(parser, "A"))
		return skip_reference(parser);
	if (accept(parser, "L"))
		return skip_literal(parser);
	if (accept(parser, "F") || accept(parser, "J") || accept(parser, "Xad"))
		return skip_types_through_e(parser);
	return parse_name(parser);
}

static bool skip_type(struct parser *parser)
{
	parser->type_depth++;
	bool valid = ++parser->nesting < MAX_NESTING && skip_any_type(parser);

	parser->nesting--;
	parser->type_depth--;
	return valid;
}
/* NOLINTEND(misc-no-recursion) */

void demangle(struct writer *out, const char *symbol)
{
	struct parser parser = { .at = symbol, .out = out, .start = out->length };

	if (accept(&parser, "_Z") && parse_name(&parser) && out->length > parser.start)
		return;
	out->length = parser.start;
	out->text[out->length] = '\0';
	writer_bytes(out, symbol, strcspn(symbol, "."));
}
