#include <jansson.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/os.h"
#include "base/texts.h"
#include "cli/commands/changes.h"
#include "cli/common/commands.h"
#include "cli/common/table.h"
#include "cli/output/print.h"
#include "cli/output/scan_text.h"
#include "cli/resident/resident.h"
#include "cli/symbols/name_flags.h"
#include "cli/target/target.h"
#include "report/stack_text.h"
#include "report/tables.h"

enum { FLAG_FORMAT, FLAG_ALL, FLAG_NAMES };
enum { ROWS_SHOWN = 5, NAME_COLUMNS = 36, FIGURE_COLUMNS = 10, COLUMNS = 5 };

static const struct section {
	enum table_id table;
	const char *title, *last_title;
} sections[] = {
	{ TABLE_STACKS, "LINE", "ERROR" },
	{ TABLE_OBJECTS, "PYTHON OBJECTS BY LINE", "ERROR" },
	{ TABLE_MAPPINGS, "MAPPED BY", "RESIDENT" },
	{ TABLE_POOL, "POOL", "BLOCKS" },
	{ TABLE_THREAD, "THREAD", "BLOCKS" },
	{ TABLE_GLOBAL_BY_EVENT, "EVENT", "BLOCKS" },
	{ TABLE_POOL_BY_EVENT, "POOL: EVENT", "BLOCKS" },
	{ TABLE_ACCOUNT, "ACCOUNT", "BLOCKS" },
};

static const char *why_no_lines(const struct snapshot sides[SIDES])
{
	const char *absence = stack_text_absence(&sides[OLD]);

	return absence ? absence : stack_text_absence(&sides[NEW]);
}

static bool can_compare(const struct snapshot sides[SIDES], enum table_id table)
{
	if (table == TABLE_STACKS || table == TABLE_OBJECTS)
		return !why_no_lines(sides);
	if (table == TABLE_MAPPINGS)
		return snapshot_global(&sides[OLD])->mapped_bytes != FIGURE_NULL &&
		       snapshot_global(&sides[NEW])->mapped_bytes != FIGURE_NULL;
	/* A thread id means nothing in another process. */
	return table < TABLE_THREAD ||
	       (table < TABLE_HANDOFFS && snapshot_same_process(&sides[OLD], &sides[NEW]));
}

static json_t *json_of_keys(enum table_id table, const struct change *change)
{
	if (!change->row)
		return json_pack("{ss ss? so?}", "function", change->texts[0], "file", change->file,
				 "line", change->number > 0 ? json_integer(change->number) : NULL);
	json_t *row = json_object();

	for (size_t i = 0; i < table_specs[table].key_count; i++)
		json_object_set_new(row, table_specs[table].columns[i].name,
				    change->texts[i] ? json_string(change->texts[i]) :
						       json_integer(change->number));
	return row;
}

static void set_figure(json_t *row, const char *unit, const int64_t figure[SIDES])
{
	const char *const names[] = { "old", "new", "growth" };
	char key[32];

	for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
		snprintf(key, sizeof(key), "%s_%s", names[i], unit);
		json_object_set_new(row, key, json_integer(i < SIDES ? figure[i] : growth(figure)));
	}
}

static json_t *json_of_table(const struct snapshot sides[SIDES], enum table_id table)
{
	struct changes changes = changes_find(sides, table);
	json_t *rows = json_array();

	for (size_t i = 0; i < changes.count; i++) {
		const struct change *change = &changes.list[i];
		json_t *row = json_of_keys(table, change);

		set_figure(row, "bytes", change->bytes);
		set_figure(row, "count", change->count);
		if (table == TABLE_STACKS || table == TABLE_OBJECTS ||
		    error_sum_total(change->error))
			json_object_set_new(row, "growth_bytes_error",
					    json_integer(error_sum_total(change->error)));
		if (table == TABLE_MAPPINGS)
			json_object_set_new(row, "growth_resident_bytes",
					    changes.knows_resident ?
						    json_integer(growth(change->resident_bytes)) :
						    json_null());
		json_array_append_new(rows, row);
	}
	free(changes.list);
	return rows;
}

static json_t *json_of_side(const struct snapshot *side)
{
	return json_pack("{sI ss ss}", "pid", (json_int_t)side->pid, "command", side->command,
			 "time", human_time(side->time_ns).text);
}

static void print_json(const struct snapshot sides[SIDES])
{
	json_t *tables = json_object();

	for (enum table_id table = 0; table < TABLE_COUNT; table++)
		if (can_compare(sides, table))
			json_object_set_new(tables, table_specs[table].name,
					    json_of_table(sides, table));
	json_t *root = cli_must(json_pack("{ss si so so so}", "format", "heapledger-diff",
					  "version", 1, "old", json_of_side(&sides[OLD]), "new",
					  json_of_side(&sides[NEW]), "tables", tables));

	print_json_line(root);
}

static void add_signed(struct text_table *table, struct phrase (*spell)(int64_t), int64_t value)
{
	text_table_format(table, "%s%s", value > 0 ? "+" : "", spell(value).text);
}

static void add_bytes(struct text_table *table, const int64_t bytes[SIDES])
{
	text_table_add(table, human_bytes(bytes[OLD]).text);
	text_table_add(table, human_bytes(bytes[NEW]).text);
	add_signed(table, human_bytes, growth(bytes));
}

/* The columns have the same widths in every section. It releases the table's arena. */
static void print_table(struct text_table *table, const char *title, const char *last_title)
{
	struct text_column columns[COLUMNS] = {
		{ title, FIT_NAME, .least_width = NAME_COLUMNS, .most_width = NAME_COLUMNS },
		{ "OLD", .least_width = FIGURE_COLUMNS },
		{ "NEW", .least_width = FIGURE_COLUMNS },
		{ "GROWTH", .least_width = FIGURE_COLUMNS },
		{ last_title, .least_width = FIGURE_COLUMNS },
	};
	struct text_table whole = *table;

	whole.columns = columns;
	whole.column_count = COLUMNS;
	whole.wraps = true;
	if (whole.cell_count) {
		putchar('\n');
		table_print(stdout, &whole);
	}
	arena_release(table->arena);
}

static void add_label(struct text_table *table, enum table_id id, const struct change *change)
{
	const struct summary_row *row = change->row;
	const char *const *texts = change->texts;

	if (id == TABLE_THREAD)
		text_table_format(table, "%ld %s (%s)", row->thread_id, or_blank(row->thread_name),
				  or_blank(row->pool));
	else if (!row && texts[1] && change->number > 0)
		text_table_format(table, "%s %s:%ld", texts[0], texts[1], change->number);
	else if (texts[1])
		text_table_format(table, "%s%s%s", texts[0],
				  !row		      ? " " :
				  id == TABLE_ACCOUNT ? "@" :
							": ",
				  texts[1]);
	else
		text_table_add(table, texts[0]);
}

static void add_change(struct text_table *table, enum table_id id, const struct changes *changes,
		       const struct change *change)
{
	add_label(table, id, change);
	add_bytes(table, change->bytes);
	if (id == TABLE_STACKS || id == TABLE_OBJECTS)
		text_table_add(table, human_bytes(error_sum_total(change->error)).text);
	else if (id != TABLE_MAPPINGS)
		add_signed(table, human_count, growth(change->count));
	else if (changes->knows_resident)
		add_signed(table, human_bytes, growth(change->resident_bytes));
	else
		text_table_add(table, "-");
}

/* With one account, or one pool, its section would only repeat another. */
static bool is_telling(const struct snapshot sides[SIDES], enum table_id table)
{
	enum table_id divider = table == TABLE_POOL_BY_EVENT ? TABLE_POOL : table;

	return (table != TABLE_POOL_BY_EVENT && table != TABLE_ACCOUNT) ||
	       sides[OLD].tables[divider].count > 1 || sides[NEW].tables[divider].count > 1;
}

/* Keeps the greatest growths and the greatest fall. Returns how many rows it left out for room. */
static size_t print_section(const struct snapshot sides[SIDES], const struct section *section,
			    bool all_rows)
{
	struct changes changes = changes_find(sides, section->table);
	struct text_table table = { .arena = &(struct arena){ 0 } };
	size_t count = 0, left_out = 0;

	for (size_t i = 0; i < changes.count; i++) {
		int64_t error = error_sum_total(changes.list[i].error);

		if (all_rows || !error || labs(growth(changes.list[i].bytes)) > error)
			changes.list[count++] = changes.list[i];
	}
	for (size_t i = 0; i < count; i++) {
		if (all_rows || i < ROWS_SHOWN ||
		    (i == count - 1 && growth(changes.list[i].bytes) < 0))
			add_change(&table, section->table, &changes, &changes.list[i]);
		else
			left_out++;
	}
	print_table(&table,
		    section->table == TABLE_STACKS && changes.by_function ?
			    "FUNCTION (the builds differ)" :
			    section->title,
		    section->last_title);
	if (count < changes.count)
		printf("%s%zu %s%s%s changed by less than the sampling error.\n", count ? "" : "\n",
		       changes.count - count, count ? "other " : "",
		       section->table < TABLE_HANDOFFS ? "row" : "line",
		       changes.count - count == 1 ? "" : "s");
	free(changes.list);
	return left_out;
}

static void print_side(const char *label, const struct snapshot *side)
{
	struct arena arena = { 0 };
	struct writer line = writer_growing(&arena), shown = writer_growing(&arena);

	writer_format(&line, "%s  %s [%ld], %s, %s", label, side->command, side->pid,
		      reason_words[side->reason], human_time(side->time_ns).text);
	if (snapshot_is_light(side))
		writer_format(&line, ", estimated to ±%s%s",
			      human_bytes(snapshot_global(side)->current_bytes_error).text,
			      snapshot_is_attached(side) ? ", since attach" : "");
	escape_terminal(&shown, line.text);
	puts(shown.text);
	arena_release(&arena);
}

/* The last RSS in a dead ledger can be older than that of a report from before the death. */
static bool can_compare_rss(const struct snapshot sides[SIDES])
{
	const struct summary_row *old = snapshot_global(&sides[OLD]);
	const struct summary_row *new = snapshot_global(&sides[NEW]);

	if (old->resident_bytes == FIGURE_NULL || !old->resident_ns ||
	    new->resident_bytes == FIGURE_NULL || !new->resident_ns)
		return false;
	return !snapshot_same_process(&sides[OLD], &sides[NEW]) ||
	       (old->resident_ns < new->resident_ns) == (sides[OLD].time_ns < sides[NEW].time_ns);
}

static void add_total(struct text_table *table, const char *label, int64_t old_bytes,
		      int64_t new_bytes, int64_t added_count)
{
	text_table_add(table, label);
	add_bytes(table, (int64_t[]){ old_bytes, new_bytes });
	if (added_count == FIGURE_NULL)
		text_table_add(table, "");
	else
		add_signed(table, human_count, added_count);
}

static void print_totals(const struct snapshot sides[SIDES])
{
	const struct summary_row *old = snapshot_global(&sides[OLD]);
	const struct summary_row *new = snapshot_global(&sides[NEW]);
	struct text_table table = { .arena = &(struct arena){ 0 } };
	/* A dump has its times to the millisecond. */
	bool was_reset = sides[OLD].reset_ns / NS_PER_MS != sides[NEW].reset_ns / NS_PER_MS;

	add_total(&table, "live", old->current_bytes, new->current_bytes,
		  new->current_count - old->current_count);
	if (old->orphan_count || new->orphan_count)
		add_total(&table, "live, with no thread any more", old->orphan_bytes,
			  new->orphan_bytes, new->orphan_count - old->orphan_count);
	add_total(&table, was_reset ? "peak, with a reset between" : "peak", old->high_bytes,
		  new->high_bytes, FIGURE_NULL);
	if (can_compare(sides, TABLE_MAPPINGS) && (old->mapped_bytes || new->mapped_bytes))
		add_total(&table, "mapped, outside the heap", old->mapped_bytes, new->mapped_bytes,
			  FIGURE_NULL);
	if (can_compare_rss(sides))
		add_total(&table, "resident, as last read", old->resident_bytes,
			  new->resident_bytes, FIGURE_NULL);
	print_table(&table, "TOTAL", "BLOCKS");
}

/* A ledger keeps its latest scan, so both sides may have the same one. */
static bool has_two_scans(const struct snapshot sides[SIDES])
{
	const struct scan_row *old = snapshot_scan(&sides[OLD]), *new = snapshot_scan(&sides[NEW]);

	return old && new && old->time_ns / NS_PER_MS != new->time_ns / NS_PER_MS;
}

static void print_text(const struct snapshot sides[SIDES], bool all_rows)
{
	size_t left_out = 0;

	print_side("old", &sides[OLD]);
	print_side("new", &sides[NEW]);
	print_totals(sides);
	for (size_t i = 0; i < ARRAY_LENGTH(sections); i++)
		if (can_compare(sides, sections[i].table) &&
		    (all_rows || is_telling(sides, sections[i].table)))
			left_out += print_section(sides, &sections[i], all_rows);
	if (has_two_scans(sides))
		scan_text_print_changes(stdout, &sides[OLD], &sides[NEW], all_rows);
	if (!can_compare(sides, TABLE_THREAD))
		puts("\nThese are two processes, so their threads are not compared.");
	if (why_no_lines(sides))
		printf("\nNo call stacks: %s.\n", why_no_lines(sides));
	if (left_out)
		printf("\n%zu more changed; --all shows every row.\n", left_out);
	for (int side = OLD; side < SIDES; side++)
		for (size_t i = 0; i < sides[side].warning_count; i++)
			cli_warn("%s: %s", side == OLD ? "old" : "new", sides[side].warnings[i]);
}

static bool read_side(const char *name, struct snapshot *side, struct name_request names)
{
	struct target *target = target_open(name, TARGET_READ);

	side->omitted = OMIT_HISTORY;
	bool done = target && target_read(target, side);

	names.target = target;
	if (done) {
		resident_read(target, side);
		stacks_name_lazily(side, &names);
	}
	if (done && target_snapshot_count(target) > 1)
		cli_warn("%s has %zu snapshots: this is the last, and %s@1 the first", name,
			 target_snapshot_count(target), name);
	target_close(target);
	return done;
}

/* The sums of a tree beside one process would show a change that never happened. */
static bool are_alike(const struct snapshot sides[SIDES], char *const names[SIDES])
{
	bool is_old_tree = sides[OLD].tables[TABLE_PROCESSES].count;

	if (is_old_tree == (sides[NEW].tables[TABLE_PROCESSES].count > 0))
		return true;
	cli_fail("%s is a tree of processes, and %s is one process: save both with "
		 "'heapledger report --tree --format json'",
		 names[is_old_tree ? OLD : NEW], names[is_old_tree ? NEW : OLD]);
	return false;
}

static int diff(const struct invocation *call)
{
	struct snapshot sides[SIDES] = { 0 };
	struct name_request names = { 0 };
	bool json;

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json) ||
	    !name_flags_read(call, FLAG_NAMES, &names))
		return STATUS_USAGE;
	bool done = read_side(call->operands[OLD], &sides[OLD], names) &&
		    read_side(call->operands[NEW], &sides[NEW], names) &&
		    are_alike(sides, call->operands);

	if (done && json)
		print_json(sides);
	else if (done)
		print_text(sides, call->values[FLAG_ALL]);
	snapshot_release(&sides[OLD]);
	snapshot_release(&sides[NEW]);
	return done ? STATUS_OK : STATUS_FAILED;
}

const struct command diff_command = {
	.name = "diff",
	.usage = "[OPTION...] OLD NEW",
	.summary = "show what grew between two snapshots",
	.details =
		"Compares live bytes and blocks by source line, pool, thread, event and account,\n"
		"greatest growth first. A line is shown if it changed by more than its sampling\n"
		"error. OLD and NEW are each a pid, a ledger file or a JSON dump, of one run or\n"
		"of two; FILE@N is the Nth snapshot of a dump. The program's own mappings are\n"
		"compared too, by the line that made them.\n",
	.examples = "  heapledger report 4121 --format json >before.json\n"
		    "  heapledger diff before.json 4121\n"
		    "  heapledger diff dump.json@1 dump.json@-1\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json",
					  "json has every changed line, and every changed row of the summary tables" },
			[FLAG_ALL] = { "all", NULL, "show every row that changed" },
			NAME_FLAGS(FLAG_NAMES),
			{ 0 },
		},
	.min_operands = 2,
	.max_operands = 2,
	.run = diff,
};
