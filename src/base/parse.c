#include "base/parse.h"

#include <signal.h>

#include "base/texts.h"

static char lower(char character)
{
	return (char)(character >= 'A' && character <= 'Z' ? character + 'a' - 'A' : character);
}

/* What follows `word` at the start of `text`, or NULL. strncasecmp would obey the locale. */
static const char *after(const char *text, const char *word)
{
	for (; *word; text++, word++)
		if (lower(*text) != lower(*word))
			return NULL;
	return text;
}

bool is_word(const char *text, const char *word)
{
	const char *rest = after(text, word);

	return rest && !*rest;
}

const char *parse_number(const char *text, int64_t *value)
{
	if (!is_digit(*text))
		return NULL;
	for (*value = 0; is_digit(*text); text++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, *text - '0', value))
			return NULL;
	return text;
}

/* It uses no floating point, because the program may have enabled traps for that. */
bool parse_size(const char *text, int64_t *bytes)
{
	static const char units[] = "kmgt";
	const int64_t one = INT64_C(1000000000000000000);
	int64_t whole, fraction = 0, place = one;

	while (is_space(*text))
		text++;
	text = parse_number(text, &whole);
	if (!text)
		return false;
	if (*text == '.' && is_digit(text[1]))
		for (text++; is_digit(*text); text++)
			fraction += (*text - '0') * (place /= 10);
	while (is_space(*text))
		text++;
	const char *unit = *text ? strchr(units, lower(*text)) : NULL;
	int shift = unit ? 10 * (int)(unit - units + 1) : 0;

	if (unit)
		text += after(text + 1, "ib") ? 2 : 1;
	text += lower(*text) == 'b';
	while (is_space(*text))
		text++;
	if (*text || whole >= INT64_MAX >> (shift + 1) || (!unit && fraction > 0))
		return false;
	*bytes = (whole << shift) + (int64_t)(((__int128)fraction << shift) / one);
	return true;
}

int64_t parse_signal_name(const char *name)
{
	int64_t number = 0;
	const char *rest = parse_number(name, &number);

	if (rest)
		return *rest ? 0 : number;
	if (after(name, "sig"))
		name += strlen("sig");
	for (int candidate = 1; candidate < SIGRTMIN; candidate++)
		if (sigabbrev_np(candidate) && is_word(name, sigabbrev_np(candidate)))
			return candidate;
	if (is_word(name, "rtmin") || is_word(name, "rtmax"))
		return is_word(name, "rtmin") ? SIGRTMIN : SIGRTMAX;
	bool upwards = after(name, "rtmin+");

	if (!upwards && !after(name, "rtmax-"))
		return 0;
	rest = parse_number(name + strlen("rtmin+"), &number);
	if (!rest || *rest || number > SIGRTMAX - SIGRTMIN)
		return 0;
	return upwards ? SIGRTMIN + number : SIGRTMAX - number;
}
