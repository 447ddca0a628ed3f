/* Reads DWARF's encodings from a range of memory. A read past its end gives 0 and sets `failed`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline bool cursor_has(struct cursor *cursor, uint64_t bytes)
{
	cursor->failed |= bytes > (uint64_t)(cursor->end - cursor->at);
	return !cursor->failed;
}

/* Both processors are little-endian. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, unsigned bytes)
{
	uint64_t value = 0;

	if (!cursor_has(cursor, bytes))
		return 0;
	for (unsigned i = 0; i < bytes; i++)
		value |= (uint64_t)*cursor->at++ << 8 * i;
	return value;
}

static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
	return bits < 64 ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;

	for (unsigned bits = 0; bits < 64; bits += 7) {
		uint64_t byte = cursor_unsigned(cursor, 1);

		value |= (byte & 0x7f) << bits;
		if (byte < 0x80)
			return is_signed ? (uint64_t)sign_extend(value, bits + 7) : value;
	}
	cursor->failed = true;
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
	return (int64_t)cursor_leb(cursor, true);
}

/* Steps over the next `bytes`, and returns a cursor for them. */
static inline struct cursor cursor_part(struct cursor *cursor, uint64_t bytes)
{
	if (!cursor_has(cursor, bytes))
		return (struct cursor){ cursor->at, cursor->at, true };
	cursor->at += bytes;
	return (struct cursor){ cursor->at - bytes, cursor->at, false };
}
