#include "cli/top/lookup.h"

#include <stdlib.h>
#include <string.h>

#include "base/texts.h"
#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/common/cli.h"
#include "report/tables.h"

/* The lengths keep any two names apart. */
const char *lookup_key(struct arena *arena, enum table_id table, void *row)
{
	const struct table_spec *spec = &table_specs[table];
	char key[2048];
	struct writer out = writer_fixed(key, sizeof(key));

	array_each(column, spec->columns, spec->key_count) {
		if (column->type == COLUMN_INTEGER) {
			writer_format(&out, "%020ld", *column_integer(column, row));
			continue;
		}
		const char *text = or_blank(*column_text(column, row));

		writer_format(&out, "%s %zu ", text, strlen(text));
	}
	/* The mappings that have no stack share an id. */
	if (table == TABLE_MAPPINGS)
		writer_text(&out, or_blank(((const struct mapping_row *)row)->kind));
	/* A pid may be used again. */
	if (table == TABLE_PROCESSES)
		writer_format(&out, " %ld", ((const struct process_row *)row)->start_ns);
	return arena_text(arena, key);
}

struct keyed_row {
	const char *key;
	const void *row;
};

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct keyed_row *)a)->key, ((const struct keyed_row *)b)->key);
}

struct lookup lookup_make(struct arena *arena, const struct reading *reading, enum table_id table)
{
	struct lookup lookup = { .count = reading ? reading->tree.merged.tables[table].count : 0 };

	lookup.rows = cli_must(arena_array(arena, lookup.count + 1, sizeof(*lookup.rows)));
	for (size_t i = 0; i < lookup.count; i++) {
		void *row = table_row(&reading->tree.merged, table, i);

		lookup.rows[i] = (struct keyed_row){ lookup_key(arena, table, row), row };
	}
	qsort(lookup.rows, lookup.count, sizeof(*lookup.rows), compare_keys);
	return lookup;
}

const void *lookup_find(const struct lookup *lookup, const char *key)
{
	static const union {
		struct summary_row summary;
		struct handoff_row handoff;
		struct process_row process;
	} nothing;
	const struct keyed_row wanted = { .key = key };
	const struct keyed_row *found =
		bsearch(&wanted, lookup->rows, lookup->count, sizeof(wanted), compare_keys);

	return found ? found->row : &nothing;
}
