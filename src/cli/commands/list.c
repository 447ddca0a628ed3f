#include <jansson.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/human.h"
#include "base/os.h"
#include "base/texts.h"
#include "cli/analysis/json.h"
#include "cli/common/array.h"
#include "cli/common/commands.h"
#include "cli/common/table.h"
#include "cli/os/proc.h"
#include "cli/output/print.h"
#include "cli/symbols/frame_names.h"
#include "cli/target/locate.h"
#include "cli/target/target.h"
#include "ledger/view.h"
#include "report/tables.h"

enum { FLAG_FORMAT, FLAG_PATHS, FLAG_ALL };
enum { USER_COLUMNS = 9, COMMAND_COLUMNS = 18, FIGURE_COLUMNS = 9, DAY_SECONDS = 24 * 60 * 60 };

struct entry {
	const char *path, *user, *command;
	const char *remark; /* on an attach, or NULL */
	enum process_state state;
	int64_t pid, live_bytes, peak_bytes;
	int64_t parent_pid, inherited_bytes, rss_bytes; /* these may be FIGURE_NULL */
	int64_t start_ns;
	int64_t end_ns; /* its last use of the heap; 0 while it runs, or if that is not known */
	bool is_forked, is_estimate;
	int64_t family_start_ns; /* the start of its farthest listed ancestor by fork, or its own */
};

struct listing {
	struct entry *entries;
	size_t count, left_out;
	bool json, with_paths, with_exited_forks, has_remarks;
	struct arena arena;
};

static struct entry entry_of(struct listing *listing, const struct target *target,
			     const struct snapshot *snapshot)
{
	const struct summary_row *total = snapshot_global(snapshot);
	enum process_state state = snapshot_state(snapshot);

	return (struct entry){
		.command = arena_text(&listing->arena, snapshot->command),
		.remark = table_variable(snapshot, "detach_time") ? "detached" :
			  snapshot_is_attached(snapshot)	  ? "since attach" :
								    NULL,
		.state = state,
		.is_estimate = snapshot_is_light(snapshot),
		.pid = target_pid(target),
		.live_bytes = total->current_bytes,
		.peak_bytes = total->high_bytes,
		.parent_pid = snapshot->pid == target_pid(target) ? total->parent_pid : FIGURE_NULL,
		.inherited_bytes = total->inherited_bytes,
		.rss_bytes = total->resident_bytes,
		.start_ns = snapshot->start_ns,
		.end_ns = state == PROCESS_RUNNING ? 0 : total->last_active_ns,
	};
}

static void add_ledger(struct target *target, void *context)
{
	struct listing *listing = context;
	struct snapshot snapshot = { .omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };
	bool is_forked = target_view(target)->header->is_forked;
	char uid[16];

	/* A worker that has given up root cannot remove its file, though it ends in good order. */
	if (is_forked && target_view(target)->header->state == LEDGER_EXITED &&
	    !listing->with_exited_forks) {
		listing->left_out++;
		return;
	}
	if (!target_read(target, &snapshot))
		return;
	struct entry entry = entry_of(listing, target, &snapshot);
	const struct passwd *user = getpwuid(target_owner(target));

	snapshot_release(&snapshot);
	snprintf(uid, sizeof(uid), "%u", target_owner(target));
	entry.user =
		frame_valid_text(&listing->arena, user && *user->pw_name ? user->pw_name : uid);
	entry.path = frame_valid_text(&listing->arena, target_path(target));
	entry.is_forked = is_forked;
	listing->has_remarks |= entry.remark != NULL;
	if (entry.state == PROCESS_RUNNING && target_pid_is_visible(target)) {
		entry.rss_bytes = proc_resident_bytes(entry.pid);
		if (entry.parent_pid == FIGURE_NULL)
			entry.parent_pid = proc_parent(entry.pid);
	}
	if (entry.parent_pid <= 0)
		entry.parent_pid = FIGURE_NULL;
	array_add(listing->entries, listing->count, entry);
}

static const struct entry *forked_from(const struct listing *listing, const struct entry *child)
{
	const struct entry *parent = NULL, *end = listing->entries + listing->count;

	for (const struct entry *entry = listing->entries; child->is_forked && entry < end; entry++)
		if (entry->pid == child->parent_pid && entry->start_ns < child->start_ns &&
		    (!parent || entry->start_ns > parent->start_ns))
			parent = entry;
	return parent;
}

static void find_families(struct listing *listing)
{
	for (size_t i = 0; i < listing->count; i++)
		for (const struct entry *above = &listing->entries[i]; above;
		     above = forked_from(listing, above))
			listing->entries[i].family_start_ns = above->start_ns;
}

/* The running first, and the newest first within each state. Forks follow their parent. */
static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;
	int by_state = strcmp(state_words[b->state], state_words[a->state]);

	if (by_state)
		return by_state;
	return a->family_start_ns != b->family_start_ns ?
		       ORDER(b->family_start_ns, a->family_start_ns) :
		       ORDER(a->start_ns, b->start_ns);
}

static bool has_families(const struct listing *listing)
{
	const struct entry *entries = listing->entries, *end = entries + listing->count;

	for (const struct entry *entry = entries; entry < end; entry++) {
		if (entry->is_forked)
			return true;
		for (const struct entry *parent = entries; parent < end; parent++)
			if (parent->pid == entry->parent_pid && parent->start_ns <= entry->start_ns)
				return true;
	}
	return false;
}

static void print_entry_json(const struct entry *entry, json_t *own_members)
{
	json_t *line = cli_must(
		json_pack("{sI ss sI sI}", "pid", (json_int_t)entry->pid, "command", entry->command,
			  "current_number_of_bytes_used", (json_int_t)entry->live_bytes,
			  "high_number_of_bytes_used", (json_int_t)entry->peak_bytes));

	json_object_update_new(line, cli_must(own_members));
	json_object_set_new(line, "estimated", json_boolean(entry->is_estimate));
	print_json_line(line);
}

/* As ps does, it gives the time for the last day, and the date for anything earlier. */
static void add_age_and_end(struct text_table *table, const struct entry *entry)
{
	int64_t now_ns = os_clock_ns(CLOCK_REALTIME);
	bool is_unknown = !entry->end_ns && entry->state != PROCESS_RUNNING;
	bool is_recent = now_ns - entry->end_ns < DAY_SECONDS * NS_PER_SECOND;
	struct phrase end = { "-" };
	struct tm date;

	if (entry->end_ns && gmtime_r(&(time_t){ entry->end_ns / NS_PER_SECOND }, &date))
		strftime(end.text, sizeof(end.text), is_recent ? "%H:%M:%S" : "%b %d", &date);
	text_table_format(
		table, "%s%s", is_unknown ? "<" : "",
		human_duration((entry->end_ns ? entry->end_ns : now_ns) - entry->start_ns).text);
	text_table_add(table, is_unknown ? "unknown" : end.text);
}

static void add_bytes(struct text_table *table, int64_t bytes)
{
	text_table_add(table, bytes == FIGURE_NULL ? "unknown" : human_bytes(bytes).text);
}

static void add_live_and_peak(struct text_table *table, const struct entry *entry)
{
	const char *mark = entry->is_estimate ? "~" : "";

	text_table_format(table, "%s%s", mark, human_bytes(entry->live_bytes).text);
	text_table_format(table, "%s%s", mark, human_bytes(entry->peak_bytes).text);
}

static void add_row(struct text_table *table, const struct entry *entry)
{
	text_table_format(table, "%ld", entry->pid);
	if (entry->parent_pid == FIGURE_NULL)
		text_table_add(table, "unknown");
	else
		text_table_format(table, "%ld", entry->parent_pid);
	text_table_add(table, state_words[entry->state]);
	text_table_add(table, entry->user);
	text_table_add(table, entry->command);
	add_live_and_peak(table, entry);
	if (entry->is_forked)
		add_bytes(table, entry->inherited_bytes);
	else
		text_table_add(table, "-");
	add_bytes(table, entry->rss_bytes);
	add_age_and_end(table, entry);
	text_table_add(table, or_blank(entry->remark));
	text_table_add(table, entry->path);
}

/* A pipe gets every column, so that scripts do not depend on a terminal's width. */
static void print_ledgers(struct listing *listing)
{
	bool is_flat = !has_families(listing);
	bool all_run = listing->entries[listing->count - 1].state == PROCESS_RUNNING;
	struct text_column columns[] = {
		{ .title = "PID" },
		{ .title = "PARENT", .drop_rank = 3, .is_hidden = is_flat },
		{ .title = "STATE", .fit = FIT_WHOLE },
		{ .title = "USER", .fit = FIT_NAME, .most_width = USER_COLUMNS },
		{ .title = "COMMAND", .fit = FIT_NAME, .most_width = COMMAND_COLUMNS },
		{ .title = "LIVE", .least_width = FIGURE_COLUMNS },
		{ .title = "PEAK", .least_width = FIGURE_COLUMNS },
		{ .title = "INHERITED", .is_hidden = is_flat },
		{ .title = "RSS", .least_width = FIGURE_COLUMNS, .drop_rank = 2 },
		{ .title = "AGE" },
		{ .title = "END (UTC)", .drop_rank = all_run ? 4 : 1 },
		{ .title = "NOTE", .fit = FIT_WHOLE, .is_hidden = !listing->has_remarks },
		{ .title = "LEDGER", .fit = FIT_WHOLE, .is_hidden = !listing->with_paths },
	};
	struct text_table table = { .arena = &listing->arena,
				    .columns = columns,
				    .column_count = ARRAY_LENGTH(columns),
				    .line_width = listing->with_paths ?
							  0 :
							  table_terminal_width(stdout) };

	for (size_t i = 0; i < listing->count; i++)
		add_row(&table, &listing->entries[i]);
	table_print(stdout, &table);
}

static void print_ledger_json(const struct entry *entry)
{
	print_entry_json(
		entry, json_pack("{ss ss ss ss ss? so sb so so}", "state",
				 state_words[entry->state], "user", entry->user, "start_time",
				 human_time(entry->start_ns).text, "path", entry->path, "end_time",
				 time_spell(entry->end_ns, &(struct phrase){ 0 }), "parent_pid",
				 json_of_figure(entry->parent_pid), "forked", entry->is_forked,
				 "inherited_bytes", json_of_figure(entry->inherited_bytes),
				 "rss_bytes", json_of_figure(entry->rss_bytes)));
}

/* Why a directory gives no ledger, or what to do about it. */
static const char *advice_on(const char *directory)
{
	struct stat status;

	if (lstat(directory, &status) < 0)
		return ": it does not exist";
	if (!S_ISDIR(status.st_mode))
		return ": it is not used, because it is a symbolic link or not a directory";
	if (status.st_mode & (S_IWGRP | S_IWOTH))
		return ": it is not used, because other users can write to it";
	return ": start a process with 'heapledger run'";
}

static void explain_empty_list(void)
{
	const char *directory = locate_given_directory();

	if (locate_closed_directory())
		cli_warn("%s (HEAPLEDGER_DIR) is closed to this user: run as its owner, or as root",
			 directory);
	else if (directory)
		cli_warn("there is no ledger in %s (HEAPLEDGER_DIR)%s", directory,
			 advice_on(directory));
	else
		cli_warn("no process has a ledger: start one with 'heapledger run'%s",
			 geteuid() ? ", or run as root to see other users'" : "");
}

static int list_ledgers(struct listing *listing)
{
	target_each_ledger(add_ledger, listing);
	if (!listing->count && listing->left_out)
		cli_warn(
			"the only ledgers are of forks that exited in good order: --all lists them");
	else if (!listing->count)
		explain_empty_list();
	if (!listing->count)
		return STATUS_OK;
	find_families(listing);
	qsort(listing->entries, listing->count, sizeof(struct entry), compare_entries);
	for (size_t i = 0; listing->json && i < listing->count; i++)
		print_ledger_json(&listing->entries[i]);
	if (!listing->json)
		print_ledgers(listing);
	return STATUS_OK;
}

static bool add_snapshot(struct listing *listing, struct text_table *table, struct target *target,
			 size_t index)
{
	struct snapshot snapshot = { .omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };
	size_t number = target_snapshot_number(target, index);

	if (!target_read_at(target, index, &snapshot))
		return false;
	struct entry entry = entry_of(listing, target, &snapshot);
	struct phrase time = human_time(snapshot.time_ns);

	if (listing->json)
		print_entry_json(&entry,
				 json_pack("{sI ss ss}", "snapshot", (json_int_t)number, "time",
					   time.text, "reason", reason_words[snapshot.reason]));
	*strchrnul(time.text, '.') = '\0';
	text_table_format(table, "@%zu", number);
	text_table_add(table, time.text);
	text_table_format(table, "%ld", entry.pid);
	text_table_add(table, entry.command);
	text_table_add(table, reason_words[snapshot.reason]);
	add_live_and_peak(table, &entry);
	snapshot_release(&snapshot);
	return true;
}

static int list_snapshots(struct listing *listing, const char *name)
{
	struct text_column columns[] = {
		{ .title = "@N", .fit = FIT_WHOLE },
		{ .title = "TIME (UTC)", .fit = FIT_WHOLE },
		{ .title = "PID" },
		{ .title = "COMMAND", .fit = FIT_NAME, .most_width = COMMAND_COLUMNS },
		{ .title = "REASON", .fit = FIT_WHOLE },
		{ .title = "LIVE", .least_width = FIGURE_COLUMNS },
		{ .title = "PEAK", .least_width = FIGURE_COLUMNS },
	};
	struct text_table table = { .arena = &listing->arena,
				    .columns = columns,
				    .column_count = ARRAY_LENGTH(columns) };
	struct target *target = target_open(name, TARGET_READ);
	bool is_whole = target;

	for (size_t i = 0; target && i < target_snapshot_count(target); i++)
		is_whole &= add_snapshot(listing, &table, target, i);
	if (target && !listing->json)
		table_print(stdout, &table);
	target_close(target);
	return is_whole ? STATUS_OK : STATUS_FAILED;
}

static int list(const struct invocation *call)
{
	struct listing listing = { .with_paths = call->values[FLAG_PATHS] != NULL,
				   .with_exited_forks = call->values[FLAG_ALL] != NULL };

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &listing.json))
		return STATUS_USAGE;
	int status = call->operand_count ? list_snapshots(&listing, call->operands[0]) :
					   list_ledgers(&listing);

	free(listing.entries);
	arena_release(&listing.arena);
	return status;
}

const struct command list_command = {
	.name = "list",
	.usage = "[OPTION...]\n[OPTION...] DUMP",
	.summary = "list the processes that have a ledger, running or dead",
	.details = "A dead process was killed or crashed, and its figures are those of its last\n"
		   "moment. END is when it last used the heap, and its AGE stops there.\n"
		   "INHERITED is what a fork still holds from before it began, besides LIVE.\n"
		   "~ marks the estimates of light mode.\n"
		   "A terminal that is too narrow loses PARENT, RSS and END; a pipe gets all.\n"
		   "If HEAPLEDGER_DIR is set, only the ledgers there are listed.\n"
		   "Given a JSON dump, it lists the snapshots in it.\n",
	.examples = "  heapledger list\n"
		    "  heapledger list dump.json\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json", "json has one object a line" },
			[FLAG_PATHS] = { "paths", NULL, "also show each ledger's file" },
			[FLAG_ALL] = { "all", NULL,
				       "also list the forks that exited in good order" },
			{ 0 },
		},
	.max_operands = 1,
	.run = list,
};
