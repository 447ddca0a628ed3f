#include "cli/symbols/demangle.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Without this, libiberty declares basename in a way that conflicts with glibc's. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "base/texts.h"
#include "cli/common/cli.h"

static char *demangle(const char *symbol, int options)
{
	static const char *const suffixes[] = { "@",	       ".cold",	     ".part.", ".isra.",
						".constprop.", ".lto_priv.", ".llvm." };
	char *plain = cli_must(strdup(symbol));

	for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
		char *suffix = strstr(plain, suffixes[i]);

		/* In Rust's legacy scheme, ".." stands for "::". */
		if (suffix && suffix > plain && suffix[-1] != '.')
			*suffix = '\0';
	}
	char *demangled = cplus_demangle(plain, DMGL_AUTO | DMGL_ANSI | options);

	if (!demangled)
		return plain;
	free(plain);
	return demangled;
}

char *demangle_full(const char *symbol)
{
	return demangle(symbol, DMGL_PARAMS);
}

static bool is_word_character(char character)
{
	return isalnum((unsigned char)character) || character == '_' || character & 0x80;
}

/* The length of "operator<<" and the like, whose punctuation opens and closes nothing; or 0. */
static size_t operator_length(const char *text)
{
	static const char *const signs[] = { "()", "<=>", "<<=", ">>=", "->*", "<<",
					     ">>", "<=",  ">=",	 "->",	"<",   ">" };

	if (!starts_with(text, "operator"))
		return 0;
	for (size_t i = 0; i < ARRAY_LENGTH(signs); i++)
		if (starts_with(text + strlen("operator"), signs[i]))
			return strlen("operator") + strlen(signs[i]);
	return 0;
}

/* Returns what follows the bracket that closes the one at `at`, or the end of the text. */
static const char *skip_brackets(const char *at)
{
	int parentheses = 0, angles = 0;

	do {
		if (operator_length(at))
			at += operator_length(at) - 1;
		else if (starts_with(at, "->"))
			at++;
		else if (*at == '(' || *at == ')')
			parentheses += *at == '(' ? 1 : -1;
		else if (!parentheses && (*at == '<' || *at == '>'))
			angles += *at == '<' ? 1 : -1;
		at++;
	} while (*at && (parentheses > 0 || angles > 0));
	return at;
}

/* Rust also uses angle brackets for "<Type as Trait>::method", which is kept. */
static void shorten(const char *name, char *out)
{
	bool after_name = false;

	for (const char *at = name; *at;) {
		size_t length = operator_length(at);

		if (length) {
			out = mempcpy(out, at, length);
			at += length + starts_with(at + length, " <");
			after_name = true;
		} else if (starts_with(at, "[abi:")) {
			at += strcspn(at, "]");
			at += !!*at;
		} else if (starts_with(at, "::<") && !starts_with(at, "::<impl ")) {
			at = skip_brackets(at + strlen("::"));
		} else if (after_name && *at == '<') {
			at = skip_brackets(at);
			out = stpcpy(out, "<>");
		} else if (after_name && *at == '(') {
			at = skip_brackets(at);
			at += starts_with(at, " const") ? strlen(" const") : 0;
		} else {
			after_name = is_word_character(*at) || strchr("]=+-*/%^|!~", *at);
			*out++ = *at++;
		}
	}
	*out = '\0';
}

char *demangle_short(const char *symbol)
{
	char *name = demangle(symbol, 0);
	/* A bracket that is never closed gains one character. */
	char *shortened = cli_must(malloc(strlen(name) + 2));

	shorten(name, shortened);
	free(name);
	return shortened;
}
