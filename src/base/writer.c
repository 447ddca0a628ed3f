#include "base/writer.h"

#include <stdint.h>
#include <string.h>

enum { FIRST_CAPACITY = 4096, NUMBER_BYTES = 24 };

struct writer writer_fixed(char *buffer, size_t capacity)
{
	buffer[0] = '\0';
	return (struct writer){ .text = buffer, .capacity = capacity };
}

struct writer writer_growing(struct arena *arena)
{
	static char nothing[1];

	return (struct writer){ .text = nothing, .capacity = 1, .arena = arena };
}

void writer_reserve(struct writer *writer, size_t length)
{
	if (length < writer->capacity - writer->length || !writer->arena || writer->cut)
		return;
	size_t capacity = ROUND_UP(2 * writer->length + length + 1, FIRST_CAPACITY);
	char *text = arena_array(writer->arena, capacity, 1);

	if (!text)
		return;
	writer->text = memcpy(text, writer->text, writer->length + 1);
	writer->capacity = capacity;
}

void writer_bytes(struct writer *writer, const char *bytes, size_t length)
{
	writer_reserve(writer, length);
	if (length >= writer->capacity - writer->length) {
		length = writer->capacity - writer->length - 1;
		writer->cut = true;
	}
	if (!length)
		return;
	memcpy(writer->text + writer->length, bytes, length);
	writer->length += length;
	writer->text[writer->length] = '\0';
}

void writer_text(struct writer *writer, const char *text)
{
	writer_bytes(writer, text, strlen(text));
}

void writer_repeat(struct writer *writer, char character, long times)
{
	while (times-- > 0)
		writer_bytes(writer, &character, 1);
}

static const char *format_number(char digits[NUMBER_BYTES], uint64_t value, unsigned base,
				 bool negative)
{
	char *first = digits + NUMBER_BYTES - 1;

	*first = '\0';
	do
		*--first = "0123456789abcdef"[value % base];
	while (value /= base);
	if (negative)
		*--first = '-';
	return first;
}

static const char *convert(char digits[NUMBER_BYTES], char letter, bool wide, va_list *arguments)
{
	if (letter == 's')
		return va_arg(*arguments, const char *);
	if (letter == 'd') {
		long value = wide ? va_arg(*arguments, long) : (long)va_arg(*arguments, int);

		return format_number(digits, value < 0 ? -(uint64_t)value : (uint64_t)value, 10,
				     value < 0);
	}
	if (letter == 'u' || letter == 'x') {
		uint64_t value = wide ? va_arg(*arguments, uint64_t) :
					(uint64_t)va_arg(*arguments, unsigned);

		return format_number(digits, value, letter == 'x' ? 16 : 10, false);
	}
	digits[0] = (char)(letter == 'c' ? va_arg(*arguments, int) : letter);
	digits[1] = '\0';
	return digits;
}

/* Writes the conversion that `format` points into, and returns what follows it. */
static const char *write_field(struct writer *writer, const char *format, va_list *arguments)
{
	char digits[NUMBER_BYTES];
	bool left = *format == '-';
	char filler = *format == '0' ? '0' : ' ';
	long width = 0;

	format += left;
	if (*format == '*') {
		width = va_arg(*arguments, int);
		format++;
	}
	while (*format >= '0' && *format <= '9')
		width = width * 10 + (*format++ - '0');
	bool wide = *format == 'l' || *format == 'z';
	const char *text = convert(digits, format[wide], wide, arguments);
	size_t length = strlen(text);

	if (!left)
		writer_repeat(writer, filler, width - (long)length);
	writer_bytes(writer, text, length);
	if (left)
		writer_repeat(writer, ' ', width - (long)length);
	return format + wide + 1;
}

void writer_vformat(struct writer *writer, const char *format, va_list arguments)
{
	va_list rest;

	va_copy(rest, arguments);
	while (*format) {
		const char *field = strchrnul(format, '%');

		writer_bytes(writer, format, (size_t)(field - format));
		format = *field ? write_field(writer, field + 1, &rest) : field;
	}
	va_end(rest);
}

void writer_format(struct writer *writer, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(writer, format, arguments);
	va_end(arguments);
}

bool writer_print(char *buffer, size_t capacity, const char *format, ...)
{
	struct writer writer = writer_fixed(buffer, capacity);
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&writer, format, arguments);
	va_end(arguments);
	return !writer.cut;
}
