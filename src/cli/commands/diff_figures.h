/* What the parts of `diff` share. A figure is an array with a value for each side. */
#pragma once

#include <jansson.h>

#include "base/human.h"
#include "base/writer.h"

enum { OLD, NEW, SIDES };
enum { ROWS_SHOWN = 5, NAME_COLUMNS = 36 };

static inline int64_t growth(const int64_t figure[SIDES])
{
	return figure[NEW] - figure[OLD];
}

static inline struct phrase with_sign(struct phrase (*spell)(int64_t), int64_t value)
{
	struct phrase phrase;

	writer_print(phrase.text, sizeof(phrase.text), "%s%s", value > 0 ? "+" : "",
		     spell(value).text);
	return phrase;
}

static inline void add_json_figures(json_t *row, const int64_t bytes[SIDES],
				    const int64_t count[SIDES])
{
	json_object_set_new(row, "old_bytes", json_integer(bytes[OLD]));
	json_object_set_new(row, "new_bytes", json_integer(bytes[NEW]));
	json_object_set_new(row, "growth_bytes", json_integer(growth(bytes)));
	json_object_set_new(row, "old_count", json_integer(count[OLD]));
	json_object_set_new(row, "new_count", json_integer(count[NEW]));
	json_object_set_new(row, "growth_count", json_integer(growth(count)));
}
