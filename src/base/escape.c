#include "base/escape.h"

#include <stdint.h>

/* One UTF-8 character, or one byte that is not valid UTF-8. */
struct character {
	uint32_t code;
	int bytes;
	bool valid;
};

struct code_range {
	uint32_t first, last;
};

static struct character decode(const char *text, size_t limit)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	struct character stray = { bytes[0], 1, bytes[0] < 0x80 };
	int length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || (size_t)length > limit)
		return stray;
	uint32_t code = bytes[0] & (0x7fU >> length);

	for (int i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return stray;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return stray;
	return (struct character){ code, length, true };
}

static bool among(uint32_t code, const struct code_range *ranges, size_t count)
{
	for (size_t i = 0; i < count && code >= ranges[i].first; i++)
		if (code <= ranges[i].last)
			return true;
	return false;
}

/* Control characters, line separators and bidirectional overrides are not printable. */
static bool is_printable(struct character character)
{
	static const struct code_range unsafe[] = {
		{ 0, 0x1f }, { 0x7f, 0x9f }, { 0x2028, 0x202e }, { 0x2066, 0x2069 }
	};

	return character.valid && !among(character.code, unsafe, ARRAY_LENGTH(unsafe));
}

/* wcwidth needs a locale. The large blocks of wide characters are enough to line up a table. */
static int width_of(struct character character)
{
	static const struct code_range wide[] = {
		{ 0x1100, 0x115f }, { 0x2e80, 0xa4cf },	  { 0xac00, 0xd7a3 },	{ 0xf900, 0xfaff },
		{ 0xff00, 0xff60 }, { 0x1f300, 0x1faff }, { 0x20000, 0x3fffd },
	};

	if (!is_printable(character))
		return 4 * character.bytes;
	if (character.code >= 0x300 && character.code < 0x370)
		return 0;
	return 1 + among(character.code, wide, ARRAY_LENGTH(wide));
}

static void write_character(struct writer *out, const char *text, struct character character,
			    bool as_is)
{
	if (as_is) {
		writer_bytes(out, text, (size_t)character.bytes);
		return;
	}
	for (int i = 0; i < character.bytes; i++)
		writer_format(out, "\\x%02x", (unsigned char)text[i]);
}

void escape_utf8(struct writer *out, const char *name, size_t limit)
{
	while (limit && *name) {
		struct character character = decode(name, limit);

		write_character(out, name, character, character.valid);
		name += character.bytes;
		limit -= (size_t)character.bytes;
	}
}

void escape_json(struct writer *out, const char *name)
{
	writer_text(out, "\"");
	for (struct character character; *name; name += character.bytes) {
		character = decode(name, SIZE_MAX);
		if (!character.valid || *name == '"' || *name == '\\')
			writer_text(out, "\\");
		if (character.valid && !is_printable(character))
			writer_format(out, "\\u%04x", character.code);
		else
			write_character(out, name, character, character.valid);
	}
	writer_text(out, "\"");
}

/* Writes as much as fits, and returns the columns that are left. */
static int write_within(struct writer *out, const char *name, int columns)
{
	for (struct character character; *name; name += character.bytes) {
		character = decode(name, SIZE_MAX);
		if (width_of(character) > columns)
			break;
		write_character(out, name, character, is_printable(character));
		columns -= width_of(character);
	}
	return columns;
}

void escape_terminal(struct writer *out, const char *name)
{
	write_within(out, name, INT32_MAX);
}

void escape_column(struct writer *out, const char *name, int columns)
{
	bool cut = columns > 0 && escape_width(name) > columns;
	int left = write_within(out, name, columns - cut);

	writer_repeat(out, '~', cut);
	writer_repeat(out, ' ', left);
}

int escape_width(const char *name)
{
	int width = 0;

	for (struct character character; *name; name += character.bytes) {
		character = decode(name, SIZE_MAX);
		width += width_of(character);
	}
	return width;
}
