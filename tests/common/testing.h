/* cmocka, with what it needs before it, and look-ups in a snapshot. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/compiler.h"
#include "report/tables.h"

/* The row whose keys equal those of `keys`, or NULL. */
const struct summary_row *find_row(const struct snapshot *snapshot, enum table_id table,
				   struct summary_row keys);

/* The same, but it must exist: ROW(&snapshot, TABLE_POOL, .pool = "main") */
const struct summary_row *need_row(const struct snapshot *snapshot, enum table_id table,
				   struct summary_row keys);
#define ROW(snapshot, table, ...) need_row(snapshot, table, (struct summary_row){ __VA_ARGS__ })

/* Blocks and bytes that one pool allocated and another freed. */
struct handoff_row find_handoff(const struct snapshot *snapshot, const char *from, const char *to);

/* What holds in every row of every snapshot, even while the program runs. */
void assert_relations(const struct snapshot *snapshot);

/* The reader forces those relations on its figures. At rest, it must have had nothing to correct.
 */
void assert_relations_at_rest(const struct snapshot *snapshot);

/* Seeded, and the same everywhere. Returns a number below `limit`. */
uint32_t random_below(uint64_t *state, uint32_t limit);
