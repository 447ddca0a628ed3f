#include "common/testing.h"

#include <stdlib.h>
#include <string.h>

static bool has_keys(const struct table_spec *spec, void *row, struct summary_row *keys)
{
	for (const struct column *key = spec->columns; key < spec->columns + spec->key_count; key++)
		if (key->type == COLUMN_TEXT ?
			    strcmp(*column_text(key, row), *column_text(key, keys)) != 0 :
			    *column_integer(key, row) != *column_integer(key, keys))
			return false;
	return true;
}

const struct summary_row *find_row(const struct snapshot *snapshot, enum table_id table,
				   struct summary_row keys)
{
	for (size_t i = 0; i < snapshot->tables[table].count; i++)
		if (has_keys(&table_specs[table], table_row(snapshot, table, i), &keys))
			return table_row(snapshot, table, i);
	return NULL;
}

const struct summary_row *need_row(const struct snapshot *snapshot, enum table_id table,
				   struct summary_row keys)
{
	const struct summary_row *row = find_row(snapshot, table, keys);

	if (!row) {
		fail_msg("%s lacks a row", table_specs[table].name);
		abort();
	}
	return row;
}

struct handoff_row find_handoff(const struct snapshot *snapshot, const char *from, const char *to)
{
	const struct handoff_row *rows = snapshot->tables[TABLE_HANDOFFS].rows;

	for (size_t i = 0; i < snapshot->tables[TABLE_HANDOFFS].count; i++)
		if (!strcmp(rows[i].from_pool, from) && !strcmp(rows[i].to_pool, to))
			return rows[i];
	return (struct handoff_row){ 0 };
}

void assert_relations(const struct snapshot *snapshot)
{
	for (enum table_id table = 0; table <= TABLE_THREAD_BY_EVENT; table++) {
		for (size_t i = 0; i < snapshot->tables[table].count; i++) {
			const struct summary_row *row = table_row(snapshot, table, i);

			assert_int_equal(row->current_count, row->count_alloc - row->count_free);
			assert_int_equal(row->current_bytes, row->bytes_alloc - row->bytes_free);
			assert_true(0 <= row->low_count && row->low_count <= row->current_count &&
				    row->current_count <= row->high_count);
			assert_true(0 <= row->low_bytes && row->low_bytes <= row->current_bytes &&
				    row->current_bytes <= row->high_bytes);
			assert_true(row->high_bytes <= snapshot_global(snapshot)->high_bytes ||
				    row->high_bytes == row->current_bytes);
			assert_in_range(row->high_bytes_error, 0, row->high_bytes);
		}
	}
}

void assert_relations_at_rest(const struct snapshot *snapshot)
{
	assert_int_equal(snapshot->clamps, 0);
	assert_int_equal(snapshot_global(snapshot)->current_bytes_error, 0);
	assert_relations(snapshot);
}

uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t)((*state >> 32) * limit >> 32);
}
