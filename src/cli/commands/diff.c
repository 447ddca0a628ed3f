#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "base/human.h"
#include "cli/commands/diff_lines.h"
#include "cli/common/array.h"
#include "cli/common/commands.h"
#include "cli/output/print.h"
#include "cli/resident/resident.h"
#include "cli/symbols/name_flags.h"
#include "cli/target/target.h"
#include "report/stack_text.h"
#include "report/tables.h"

enum { FLAG_FORMAT, FLAG_ALL, FLAG_NAMES };
enum { LABEL_BYTES = 1200 };

/* A row of either snapshot, or of both. One that is missing counts as zero. */
struct change {
	struct summary_row *keys;
	int64_t bytes[SIDES];
	int64_t count[SIDES];
};

struct changes {
	enum table_id table;
	struct change *list;
	size_t count;
};

static const struct section {
	const char *title;
	enum table_id table;
} sections[] = {
	{ "POOL", TABLE_POOL },
	{ "THREAD", TABLE_THREAD },
	{ "EVENT", TABLE_GLOBAL_BY_EVENT },
	{ "POOL: EVENT", TABLE_POOL_BY_EVENT },
	{ "ACCOUNT", TABLE_ACCOUNT },
};

static int compare_keys(const void *first, const void *second, void *context)
{
	const struct table_spec *spec = &table_specs[((const struct changes *)context)->table];
	void *a = ((const struct change *)first)->keys, *b = ((const struct change *)second)->keys;
	int order = 0;

	for (const struct column *key = spec->columns;
	     !order && key < spec->columns + spec->key_count; key++)
		order = key->type == COLUMN_TEXT ?
				strcmp(*column_text(key, a), *column_text(key, b)) :
				ORDER(*column_integer(key, a), *column_integer(key, b));
	return order;
}

static int compare_growth(const void *first, const void *second, void *context)
{
	const struct change *a = first, *b = second;
	int order = ORDER(growth(b->bytes), growth(a->bytes));

	return order ? order : compare_keys(first, second, context);
}

static void merge_equal_keys(struct changes *changes)
{
	size_t merged = 0;

	qsort_r(changes->list, changes->count, sizeof(struct change), compare_keys, changes);
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *next = &changes->list[i];

		if (!merged || compare_keys(&changes->list[merged - 1], next, changes)) {
			changes->list[merged++] = *next;
			continue;
		}
		for (int side = OLD; side < SIDES; side++) {
			changes->list[merged - 1].bytes[side] += next->bytes[side];
			changes->list[merged - 1].count[side] += next->count[side];
		}
	}
	changes->count = merged;
}

/* The rows that changed, by falling growth. The caller frees the list. */
static struct changes find_changes(const struct snapshot sides[SIDES], enum table_id table)
{
	size_t capacity = sides[OLD].tables[table].count + sides[NEW].tables[table].count, kept = 0;
	struct changes changes = { table, cli_must(calloc(capacity + 1, sizeof(struct change))),
				   0 };

	for (int side = NEW; side >= OLD; side--) {
		for (size_t i = 0; i < sides[side].tables[table].count; i++) {
			struct change *change = &changes.list[changes.count++];

			change->keys = table_row(&sides[side], table, i);
			change->bytes[side] = change->keys->current_bytes;
			change->count[side] = change->keys->current_count;
		}
	}
	merge_equal_keys(&changes);
	for (size_t i = 0; i < changes.count; i++)
		if (growth(changes.list[i].bytes) || growth(changes.list[i].count))
			changes.list[kept++] = changes.list[i];
	changes.count = kept;
	qsort_r(changes.list, kept, sizeof(struct change), compare_growth, &changes);
	return changes;
}

/* A thread id means nothing in another process. */
static bool can_compare(const struct snapshot sides[SIDES], enum table_id table)
{
	return table < TABLE_THREAD || snapshot_same_process(&sides[OLD], &sides[NEW]);
}

static json_t *json_of_change(const struct table_spec *spec, const struct change *change)
{
	json_t *row = json_object();

	for (const struct column *key = spec->columns; key < spec->columns + spec->key_count; key++)
		json_object_set_new(row, key->name,
				    key->type == COLUMN_TEXT ?
					    json_string(*column_text(key, change->keys)) :
					    json_integer(*column_integer(key, change->keys)));
	add_json_figures(row, change->bytes, change->count);
	return row;
}

static const char *why_no_lines(const struct snapshot sides[SIDES])
{
	const char *absence = stack_text_absence(&sides[OLD]);

	return absence ? absence : stack_text_absence(&sides[NEW]);
}

static bool have_mappings(const struct snapshot sides[SIDES])
{
	return snapshot_global(&sides[OLD])->mapped_bytes != FIGURE_NULL &&
	       snapshot_global(&sides[NEW])->mapped_bytes != FIGURE_NULL;
}

static json_t *json_of_side(const struct snapshot *side)
{
	return json_pack("{sI ss ss}", "pid", (json_int_t)side->pid, "command", side->command,
			 "time", human_time(side->time_ns).text);
}

static void print_json(const struct snapshot sides[SIDES])
{
	json_t *tables = json_object();

	for (enum table_id table = 0; table < TABLE_HANDOFFS && can_compare(sides, table);
	     table++) {
		struct changes changes = find_changes(sides, table);
		json_t *rows = json_array();

		for (size_t i = 0; i < changes.count; i++)
			json_array_append_new(
				rows, json_of_change(&table_specs[table], &changes.list[i]));
		json_object_set_new(tables, table_specs[table].name, rows);
		free(changes.list);
	}
	if (!why_no_lines(sides))
		json_object_set_new(tables, table_specs[TABLE_STACKS].name,
				    diff_lines_json(sides, TABLE_STACKS));
	if (have_mappings(sides))
		json_object_set_new(tables, table_specs[TABLE_MAPPINGS].name,
				    diff_lines_json(sides, TABLE_MAPPINGS));
	json_t *root = cli_must(json_pack("{ss si so so so}", "format", "heapledger-diff",
					  "version", 1, "old", json_of_side(&sides[OLD]), "new",
					  json_of_side(&sides[NEW]), "tables", tables));

	json_dumpf(root, stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(root);
}

static void print_columns(const char *title)
{
	print_heading(stdout, "\n%-*s %10s %10s %10s %10s", NAME_COLUMNS, title, "OLD", "NEW",
		      "GROWTH", "BLOCKS");
}

static void print_figures(const char *label, const int64_t bytes[SIDES], const int64_t *count)
{
	print_name(stdout, label, NAME_COLUMNS);
	printf(" %10s %10s %10s", human_bytes(bytes[OLD]).text, human_bytes(bytes[NEW]).text,
	       with_sign(human_bytes, growth(bytes)).text);
	if (count)
		printf(" %10s", with_sign(human_count, growth(count)).text);
	putchar('\n');
}

static void print_change(enum table_id table, const struct change *change)
{
	const struct summary_row *row = change->keys;
	char label[LABEL_BYTES];

	if (table == TABLE_THREAD)
		snprintf(label, sizeof(label), "%ld %s (%s)", row->thread_id,
			 row->thread_name ? row->thread_name : "", row->pool ? row->pool : "");
	else if (table == TABLE_ACCOUNT)
		snprintf(label, sizeof(label), "%s@%s", row->user, row->host);
	else if (table == TABLE_POOL_BY_EVENT)
		snprintf(label, sizeof(label), "%s: %s", row->pool, row->event_name);
	else
		snprintf(label, sizeof(label), "%s",
			 table == TABLE_POOL ? row->pool : row->event_name);
	print_figures(label, change->bytes, change->count);
}

/* With one account, or one pool, its section would only repeat another. */
static bool is_telling(const struct snapshot sides[SIDES], enum table_id table)
{
	enum table_id divider = table == TABLE_POOL_BY_EVENT ? TABLE_POOL : table;

	return (table != TABLE_POOL_BY_EVENT && table != TABLE_ACCOUNT) ||
	       sides[OLD].tables[divider].count > 1 || sides[NEW].tables[divider].count > 1;
}

/* Keeps the greatest growth and the greatest fall. Returns how many rows it left out. */
static size_t print_section(const struct snapshot sides[SIDES], const struct section *section,
			    bool all_rows)
{
	struct changes changes = find_changes(sides, section->table);
	size_t left_out = 0;

	if (changes.count)
		print_columns(section->title);
	for (size_t i = 0; i < changes.count; i++) {
		if (all_rows || i < ROWS_SHOWN ||
		    (i == changes.count - 1 && growth(changes.list[i].bytes) < 0))
			print_change(section->table, &changes.list[i]);
		else
			left_out++;
	}
	free(changes.list);
	return left_out;
}

static void print_side(const char *label, const struct snapshot *side)
{
	struct arena arena = { 0 };
	struct writer line = writer_growing(&arena), shown = writer_growing(&arena);

	writer_format(&line, "%s  %s [%ld], %s, %s", label, side->command, side->pid,
		      reason_words[side->reason], human_time(side->time_ns).text);
	escape_terminal(&shown, line.text);
	puts(shown.text);
	for (size_t i = 0; i < side->warning_count; i++)
		cli_warn("%s: %s", label, side->warnings[i]);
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

static void print_text(const struct snapshot sides[SIDES], bool all_rows)
{
	const struct summary_row *old = snapshot_global(&sides[OLD]);
	const struct summary_row *new = snapshot_global(&sides[NEW]);
	size_t left_out = 0;

	print_side("old", &sides[OLD]);
	print_side("new", &sides[NEW]);
	print_columns("TOTAL");
	print_figures("live", (int64_t[]){ old->current_bytes, new->current_bytes },
		      (int64_t[]){ old->current_count, new->current_count });
	if (old->orphan_count || new->orphan_count)
		print_figures("live, with no thread any more",
			      (int64_t[]){ old->orphan_bytes, new->orphan_bytes },
			      (int64_t[]){ old->orphan_count, new->orphan_count });
	print_figures(!strcmp(human_time(sides[OLD].reset_ns).text,
			      human_time(sides[NEW].reset_ns).text) ?
			      "peak" :
			      "peak, with a reset between",
		      (int64_t[]){ old->high_bytes, new->high_bytes }, NULL);
	if (have_mappings(sides) && (old->mapped_bytes || new->mapped_bytes))
		print_figures("mapped, outside the heap",
			      (int64_t[]){ old->mapped_bytes, new->mapped_bytes }, NULL);
	if (can_compare_rss(sides))
		print_figures("resident, as last read",
			      (int64_t[]){ old->resident_bytes, new->resident_bytes }, NULL);
	if (!why_no_lines(sides))
		left_out += diff_lines_print(sides, TABLE_STACKS, all_rows);
	if (have_mappings(sides))
		left_out += diff_lines_print(sides, TABLE_MAPPINGS, all_rows);
	for (size_t i = 0; i < ARRAY_LENGTH(sections); i++)
		if (can_compare(sides, sections[i].table) &&
		    (all_rows || is_telling(sides, sections[i].table)))
			left_out += print_section(sides, &sections[i], all_rows);
	if (!can_compare(sides, TABLE_THREAD))
		puts("\nThese are two processes, so their threads are not compared.");
	if (why_no_lines(sides))
		printf("\nNo call stacks: %s.\n", why_no_lines(sides));
	if (left_out)
		printf("\n%zu more changed; --all shows every row.\n", left_out);
}

static void name_live_stacks(struct snapshot *side, struct name_request names)
{
	const struct stack_row *rows = side->tables[TABLE_STACKS].rows;
	int64_t *ids = cli_must(calloc(side->tables[TABLE_STACKS].count + 1, sizeof(*ids)));

	names.stack_ids = ids;
	names.largest_mappings = SIZE_MAX;
	for (size_t i = 0; i < side->tables[TABLE_STACKS].count; i++)
		if (rows[i].current_bytes || rows[i].current_count)
			ids[names.stack_id_count++] = rows[i].stack.id;
	stacks_name(side, &names);
	free(ids);
}

static struct target *read_side(const char *name, struct snapshot *side)
{
	struct target *target = target_open(name, TARGET_READ);

	side->omitted = OMIT_HISTORY;
	bool done = target && target_read(target, side);

	if (done)
		resident_read(target, side);
	if (done && target_snapshot_count(target) > 1)
		cli_warn("%s has %zu snapshots: this is the last, and %s@1 the first", name,
			 target_snapshot_count(target), name);
	if (done)
		return target;
	target_close(target);
	return NULL;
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
	struct target *targets[SIDES] = { 0 };
	struct name_request names = { 0 };
	bool json;

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json) ||
	    !name_flags_read(call, FLAG_NAMES, &names))
		return STATUS_USAGE;
	targets[OLD] = read_side(call->operands[OLD], &sides[OLD]);
	targets[NEW] = targets[OLD] ? read_side(call->operands[NEW], &sides[NEW]) : NULL;
	bool done = targets[NEW] && are_alike(sides, call->operands);

	/* The new side is likelier to be running, and the files that it finds serve the old one
	 * too. */
	for (int side = NEW; side >= OLD; side--) {
		names.target = targets[side];
		if (done && (!why_no_lines(sides) || have_mappings(sides)))
			name_live_stacks(&sides[side], names);
		target_close(targets[side]);
	}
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
