#include "base/human.h"

#include <stdbool.h>

#include "base/writer.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

static struct phrase PRINTF_LIKE(1) phrase_of(const char *format, ...)
{
	struct phrase phrase;
	struct writer writer = writer_fixed(phrase.text, sizeof(phrase.text));
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&writer, format, arguments);
	va_end(arguments);
	return phrase;
}

/* Writes three significant digits and a unit. The magnitude must be at least `step`. */
static struct phrase scaled(int64_t value, double step, const char *const *units)
{
	const char *sign = value < 0 ? "-" : "";
	double size = (value < 0 ? -(double)value : (double)value) / step;

	for (; size >= 999.5; units++)
		size /= step;
	int hundredths = (int)(size * 100 + 0.5);
	int tenths = (int)(size * 10 + 0.5);

	if (hundredths < 1000)
		return phrase_of("%s%d.%02d %s", sign, hundredths / 100, hundredths % 100, *units);
	if (tenths < 1000)
		return phrase_of("%s%d.%d %s", sign, tenths / 10, tenths % 10, *units);
	return phrase_of("%s%d %s", sign, (int)(size + 0.5), *units);
}

struct phrase human_bytes(int64_t bytes)
{
	static const char *const units[] = { "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };

	if (bytes > -1024 && bytes < 1024)
		return phrase_of("%ld B", bytes);
	return scaled(bytes, 1024, units);
}

struct phrase human_count(int64_t count)
{
	static const char *const units[] = { "k", "M", "G", "T", "P", "E" };

	if (count <= -10000000 || count >= 10000000)
		return scaled(count, 1000, units);
	const char *sign = count < 0 ? "-" : "";
	int size = (int)(count < 0 ? -count : count);

	if (size < 1000)
		return phrase_of("%s%d", sign, size);
	if (size < 1000000)
		return phrase_of("%s%d,%03d", sign, size / 1000, size % 1000);
	return phrase_of("%s%d,%03d,%03d", sign, size / 1000000, size / 1000 % 1000, size % 1000);
}

struct phrase human_duration(int64_t length_ns)
{
	int64_t ms = length_ns > 0 ? length_ns / 1000000 : 0;
	int64_t seconds = ms / 1000;

	if (ms < 1000)
		return phrase_of("%ld ms", ms);
	if (seconds < MINUTE)
		return phrase_of("%ld.%ld s", seconds, ms % 1000 / 100);
	if (seconds < HOUR)
		return phrase_of("%ld min", seconds / MINUTE);
	if (seconds < DAY)
		return phrase_of("%ld h %ld min", seconds / HOUR, seconds % HOUR / MINUTE);
	return phrase_of("%ld d %ld h", seconds / DAY, seconds % DAY / HOUR);
}

struct date {
	int year, month, day, hour, minute, second, ms;
};

static int days_of_year(int year)
{
	return 365 + (year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
}

static int days_of_month(int year, int month)
{
	static const int days[] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };

	return days[month - 1] + (month == 2 ? days_of_year(year) - 365 : 0);
}

/* This does not use gmtime_r, because that takes the time zone's lock. */
static struct date date_of(int64_t unix_ns)
{
	int64_t ms = unix_ns > 0 ? unix_ns / 1000000 : 0;
	int second = (int)(ms / 1000 % DAY);
	struct date date = {
		.year = 1970,
		.month = 1,
		.day = (int)(ms / 1000 / DAY) + 1,
		.hour = second / HOUR,
		.minute = second % HOUR / MINUTE,
		.second = second % MINUTE,
		.ms = (int)(ms % 1000),
	};

	while (date.day > days_of_year(date.year))
		date.day -= days_of_year(date.year++);
	while (date.day > days_of_month(date.year, date.month))
		date.day -= days_of_month(date.year, date.month++);
	return date;
}

struct phrase human_time(int64_t unix_ns)
{
	struct date date = date_of(unix_ns);

	return phrase_of("%d-%02d-%02dT%02d:%02d:%02d.%03dZ", date.year, date.month, date.day,
			 date.hour, date.minute, date.second, date.ms);
}

struct phrase human_file_time(int64_t unix_ns)
{
	struct date date = date_of(unix_ns);

	return phrase_of("%02d%02d%02d%02d%02d%02d", date.year % 100, date.month, date.day,
			 date.hour, date.minute, date.second);
}
