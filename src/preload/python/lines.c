#include "preload/python/lines.h"

/* Each pair of bytes is a step in the code, and the change of line after it. */
static int32_t line_by_lnotab(struct cursor table, int32_t line, int64_t offset)
{
	for (; table.end - table.at >= 2 && (offset -= table.at[0]) >= 0; table.at += 2)
		line += (int8_t)table.at[1];
	return line;
}

/* Each pair of bytes is the length of a range of code, and the change of line before it. */
static int32_t line_by_ranges(struct cursor table, int32_t line, int64_t offset)
{
	for (; table.end - table.at >= 2; table.at += 2) {
		bool has_line = (int8_t)table.at[1] != INT8_MIN;

		line += has_line ? (int8_t)table.at[1] : 0;
		offset -= table.at[0];
		if (offset < 0)
			return has_line ? line : 0;
	}
	return 0;
}

/* Six bits in each byte, with 64 added if more follow. The lowest bit of the whole is the sign. */
static int32_t signed_varint(const uint8_t *at, const uint8_t *end)
{
	uint32_t value = 0;

	for (unsigned bits = 0; at < end && bits < 32; bits += 6) {
		value |= (uint32_t)(*at & 63) << bits;
		if (!(*at++ & 64))
			break;
	}
	return value & 1 ? -(int32_t)(value >> 1) : (int32_t)(value >> 1);
}

/* Only an entry's first byte has the top bit. It gives the form, and the instructions less one. */
static int32_t line_by_locations(struct cursor table, int32_t line, int64_t offset)
{
	enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LINE = 15 };

	while (table.at < table.end) {
		int first = *table.at++, form = first >> 3 & 15;

		if (first < 128)
			continue;
		if (form == NO_COLUMNS || form == LONG_FORM)
			line += signed_varint(table.at, table.end);
		else if (form > SAME_LINE && form < NO_COLUMNS)
			line += form - SAME_LINE;
		offset -= INT64_C(2) * ((first & 7) + 1);
		if (offset < 0)
			return form == NO_LINE ? 0 : line;
	}
	return 0;
}

int32_t python_line_at(enum python_lines format, struct cursor table, int32_t first_line,
		       int64_t offset)
{
	if (offset < 0)
		return first_line;
	if (format == LINES_LNOTAB)
		return line_by_lnotab(table, first_line, offset);
	return (format == LINES_RANGES ? line_by_ranges : line_by_locations)(table, first_line,
									     offset);
}
