/* The names and columns of the tables, declared once, as data that every output walks. */
#pragma once

#include "base/human.h"
#include "report/snapshot.h"

/*
 * Users see a time and an enum as text. COLUMN_SECONDS is an int64_t of nanoseconds, or
 * FIGURE_NULL, which they see as a decimal number.
 */
enum column_type { COLUMN_INTEGER, COLUMN_TEXT, COLUMN_TIME, COLUMN_ENUM, COLUMN_SECONDS };

struct column {
	char name[32]; /* a pointer would need a relocation at the start of every process */
	enum column_type type;
	size_t offset; /* in the row, of an int64_t, a const char *, an int64_t or an enum */
	const char *const *words; /* for each value of the enum, and then NULL */
};

struct table_spec {
	const char *name;
	size_t row_bytes;
	size_t key_count; /* the first so many columns identify a row */
	size_t column_count;
	const struct column *columns;
};

extern const struct table_spec table_specs[TABLE_COUNT];

/* The words that users see for the enums of snapshot.h. Each list ends with NULL. */
extern const char *const reason_words[], *const state_words[], *const scope_words[],
								       *const trend_words[];
extern const char *const leak_words[], *const holder_words[];

static inline void *table_row(const struct snapshot *snapshot, enum table_id table, size_t index)
{
	return (char *)snapshot->tables[table].rows + index * table_specs[table].row_bytes;
}

/* Replaces a table by so many zeroed rows, and returns them; or by none, and returns NULL. */
void *table_make(struct snapshot *snapshot, enum table_id table, size_t count);

/* The same, but the table stays empty, and has room for so many calls of table_add. */
void *table_reserve(struct snapshot *snapshot, enum table_id table, size_t capacity);

static inline void *table_add(struct snapshot *snapshot, enum table_id table)
{
	return table_row(snapshot, table, snapshot->tables[table].count++);
}

static inline int64_t *column_integer(const struct column *column, void *row)
{
	return (void *)((char *)row + column->offset);
}

static inline const char **column_text(const struct column *column, void *row)
{
	return (void *)((char *)row + column->offset);
}

static inline int *column_enum(const struct column *column, void *row)
{
	return (void *)((char *)row + column->offset);
}

/* The value of any column but an integer, or NULL. A time is written into `buffer`. */
const char *column_spell(const struct column *column, void *row, struct phrase *buffer);

/* The same for a time that is in no column. */
const char *time_spell(int64_t time_ns, struct phrase *buffer);

/* The value of a row of the variables table, or NULL. */
const char *table_variable(const struct snapshot *snapshot, const char *name);

/* The same as a whole number, or FIGURE_NULL. */
int64_t table_variable_number(const struct snapshot *snapshot, const char *name);

bool snapshot_is_forked(const struct snapshot *snapshot);

/* In light mode, the figures of the heap are estimates. */
bool snapshot_is_light(const struct snapshot *snapshot);

/* After `heapledger attach`, they cover only what was allocated since. */
bool snapshot_is_attached(const struct snapshot *snapshot);

/* False if some of its heap is not counted, so that the rest cannot be told from the heap. */
bool snapshot_has_whole_heap(const struct snapshot *snapshot);

bool snapshot_uses_allocator(const struct snapshot *snapshot, const char *name);

/* A reset leaves handoffs with nothing in them, which a ranking for people leaves out. */
static inline bool table_row_is_worth_showing(enum table_id table, const void *row)
{
	return table != TABLE_HANDOFFS || ((const struct handoff_row *)row)->count;
}
