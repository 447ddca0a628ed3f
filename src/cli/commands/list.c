#include <jansson.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/os.h"
#include "cli/common/array.h"
#include "cli/common/commands.h"
#include "cli/os/proc.h"
#include "cli/output/print.h"
#include "cli/target/locate.h"
#include "cli/target/target.h"
#include "ledger/view.h"
#include "report/tables.h"

enum { FLAG_FORMAT, FLAG_PATHS, FLAG_ALL };
enum { USER_COLUMNS = 9, COMMAND_COLUMNS = 18, REASON_COLUMNS = 9, SECONDS_LENGTH = 19 };
enum { PID_COLUMNS = 7, STATE_COLUMNS = 7, FIGURE_COLUMNS = 9 };
enum { DAY_SECONDS = 24 * 60 * 60 };

struct entry {
	const char *path;
	const char *user;
	const char *command;
	enum snapshot_reason reason;
	int64_t time_ns;
	int64_t last_active_ns; /* 0 in the first release */
	int64_t pid, start_ns, live_bytes, peak_bytes;
	int64_t parent_pid, inherited_bytes, rss_bytes; /* these may be FIGURE_NULL */
	bool is_forked;
	int64_t family_start_ns; /* the start of its farthest listed ancestor by fork, or its own */
	struct phrase age, end;
};

struct listing {
	struct entry *entries;
	size_t count;
	int pid_columns, user_columns, command_columns, age_columns;
	bool with_parent, with_rss, with_end;
	bool with_paths, with_exited_forks;
	bool has_families; /* it lists a fork, or a process along with its parent */
	size_t left_out;
	struct arena arena;
};

static const char *keep_text(struct listing *listing, const char *text)
{
	struct writer out = writer_growing(&listing->arena);

	escape_utf8(&out, text, strlen(text));
	return out.text;
}

static struct entry *add_entry(struct listing *listing, struct target *target, size_t index)
{
	struct snapshot snapshot = { .omitted = OMIT_STACKS | OMIT_HISTORY | OMIT_ACCOUNTS };

	if (!target_read_at(target, index, &snapshot))
		return NULL;
	listing->entries =
		cli_must(reallocarray(listing->entries, listing->count + 1, sizeof(struct entry)));
	listing->entries[listing->count] = (struct entry){
		.command = arena_text(&listing->arena, snapshot.command),
		.reason = snapshot.reason,
		.time_ns = snapshot.time_ns,
		.last_active_ns = snapshot_global(&snapshot)->last_active_ns,
		.pid = target_pid(target),
		.live_bytes = snapshot_global(&snapshot)->current_bytes,
		.peak_bytes = snapshot_global(&snapshot)->high_bytes,
		.parent_pid = snapshot.pid == target_pid(target) ?
				      snapshot_global(&snapshot)->parent_pid :
				      FIGURE_NULL,
		.inherited_bytes = snapshot_global(&snapshot)->inherited_bytes,
		.rss_bytes = snapshot_global(&snapshot)->resident_bytes,
	};
	snapshot_release(&snapshot);
	return &listing->entries[listing->count++];
}

static void widen(int *columns, const char *text, int most)
{
	int wanted = escape_width(text) < most ? escape_width(text) : most;

	if (wanted > *columns)
		*columns = wanted;
}

static void add_ledger(struct target *target, void *context)
{
	struct listing *listing = context;
	const struct ledger_header *header = target_view(target)->header;

	/* A worker that has given up root cannot remove its file, though it ends in good order. */
	if (header->is_forked && header->state == LEDGER_EXITED && !listing->with_exited_forks) {
		listing->left_out++;
		return;
	}
	struct entry *entry = add_entry(listing, target, 0);
	const struct passwd *user = getpwuid(target_owner(target));
	char uid[16];

	if (!entry)
		return;
	snprintf(uid, sizeof(uid), "%u", target_owner(target));
	entry->user = keep_text(listing, user ? user->pw_name : uid);
	entry->path = keep_text(listing, target_path(target));
	entry->start_ns = target_view(target)->header->start_ns;
	entry->is_forked = target_view(target)->header->is_forked;
	if (target_is_alive(target) && target_pid_is_visible(target)) {
		entry->rss_bytes = proc_resident_bytes(entry->pid);
		if (entry->parent_pid == FIGURE_NULL)
			entry->parent_pid = proc_parent(entry->pid);
	}
	if (entry->parent_pid <= 0)
		entry->parent_pid = FIGURE_NULL;
	widen(&listing->user_columns, entry->user, USER_COLUMNS);
	widen(&listing->command_columns, entry->command, COMMAND_COLUMNS);
}

static bool is_running(const struct entry *entry)
{
	return entry->reason == REASON_LIVE;
}

static const char *state_of(const struct entry *entry)
{
	if (is_running(entry))
		return "running";
	return entry->reason != REASON_EXIT ? "dead" : "exited";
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
	int by_state = strcmp(state_of(b), state_of(a));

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

static json_t *json_figure(int64_t figure)
{
	return figure == FIGURE_NULL ? json_null() : json_integer(figure);
}

static void print_json_line(const struct entry *entry, json_t *own_members)
{
	json_t *line = cli_must(
		json_pack("{sI ss sI sI}", "pid", (json_int_t)entry->pid, "command", entry->command,
			  "current_number_of_bytes_used", (json_int_t)entry->live_bytes,
			  "high_number_of_bytes_used", (json_int_t)entry->peak_bytes));

	json_object_update_new(line, cli_must(own_members));
	json_dumpf(line, stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(line);
}

/* When a process that is not running last used the heap; otherwise, or if unknown, 0. */
static int64_t end_time_of(const struct entry *entry)
{
	return is_running(entry) ? 0 : entry->last_active_ns;
}

/* As ps does, it gives the time for the last day, and the date for anything earlier. */
static void describe_age_and_end(struct entry *entry)
{
	int64_t now_ns = os_clock_ns(CLOCK_REALTIME);
	struct phrase age = human_duration(now_ns - entry->start_ns), end = { "-" };
	struct tm date = { 0 };
	int64_t end_ns = end_time_of(entry);
	bool is_upper_bound = !end_ns && !is_running(entry);

	if (end_ns && gmtime_r(&(time_t){ end_ns / NS_PER_SECOND }, &date)) {
		bool is_recent = now_ns - end_ns < DAY_SECONDS * NS_PER_SECOND;

		strftime(end.text, sizeof(end.text), is_recent ? "%H:%M:%S" : "%b %d", &date);
		age = human_duration(end_ns - entry->start_ns);
	}
	writer_print(entry->age.text, sizeof(entry->age.text), "%s%s", is_upper_bound ? "<" : "",
		     age.text);
	entry->end = is_upper_bound ? (struct phrase){ "unknown" } : end;
}

static int line_columns(const struct listing *listing)
{
	int figures = 2 + listing->has_families + listing->with_rss + listing->with_end;

	return listing->pid_columns + listing->with_parent * (1 + PID_COLUMNS) + 1 + STATE_COLUMNS +
	       1 + listing->user_columns + 1 + listing->command_columns +
	       figures * (1 + FIGURE_COLUMNS) + 1 + listing->age_columns;
}

/* A pipe gets every column, so that scripts do not depend on a terminal's width. */
static void choose_columns(struct listing *listing)
{
	struct winsize terminal;
	bool has_ended = false;

	listing->pid_columns = PID_COLUMNS;
	listing->with_parent = listing->has_families;
	listing->with_rss = listing->with_end = true;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal) < 0 || !terminal.ws_col ||
	    line_columns(listing) <= terminal.ws_col)
		return;
	listing->pid_columns = sizeof("PID") - 1;
	for (const struct entry *one = listing->entries; one < listing->entries + listing->count;
	     one++) {
		listing->pid_columns =
			MAX(listing->pid_columns, snprintf(NULL, 0, "%ld", one->pid));
		has_ended |= !is_running(one);
	}
	listing->with_end = has_ended;
	bool *optional[] = { &listing->with_parent, &listing->with_rss, &listing->with_end };

	for (size_t i = 0; i < ARRAY_LENGTH(optional) && line_columns(listing) > terminal.ws_col;
	     i++)
		*optional[i] = false;
}

static void print_bytes(int64_t bytes)
{
	printf(" %*s", FIGURE_COLUMNS, bytes == FIGURE_NULL ? "unknown" : human_bytes(bytes).text);
}

static void print_ledger(const struct listing *listing, const struct entry *entry)
{
	printf("%*ld ", listing->pid_columns, entry->pid);
	if (listing->with_parent && entry->parent_pid == FIGURE_NULL)
		printf("%*s ", PID_COLUMNS, "unknown");
	else if (listing->with_parent)
		printf("%*ld ", PID_COLUMNS, entry->parent_pid);
	printf("%-*s ", STATE_COLUMNS, state_of(entry));
	print_name(stdout, entry->user, listing->user_columns);
	putchar(' ');
	print_name(stdout, entry->command, listing->command_columns);
	print_bytes(entry->live_bytes);
	print_bytes(entry->peak_bytes);
	if (entry->is_forked)
		print_bytes(entry->inherited_bytes);
	else if (listing->has_families)
		printf(" %*s", FIGURE_COLUMNS, "-");
	if (listing->with_rss)
		print_bytes(entry->rss_bytes);
	printf(" %*s", listing->age_columns, entry->age.text);
	if (listing->with_end)
		printf(" %*s", FIGURE_COLUMNS, entry->end.text);
	if (listing->with_paths) {
		fputs("  ", stdout);
		print_name(stdout, entry->path, escape_width(entry->path));
	}
	putchar('\n');
}

static void print_ledger_json(const struct entry *entry)
{
	print_json_line(entry,
			json_pack("{ss ss ss ss ss? so sb so so}", "state", state_of(entry), "user",
				  entry->user, "start_time", human_time(entry->start_ns).text,
				  "path", entry->path, "end_time",
				  time_spell(end_time_of(entry), &(struct phrase){ 0 }),
				  "parent_pid", json_figure(entry->parent_pid), "forked",
				  entry->is_forked, "inherited_bytes",
				  json_figure(entry->inherited_bytes), "rss_bytes",
				  json_figure(entry->rss_bytes)));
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

static int list_ledgers(struct listing *listing, bool json)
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
	for (size_t i = 0; i < listing->count; i++) {
		describe_age_and_end(&listing->entries[i]);
		widen(&listing->age_columns, listing->entries[i].age.text, INT_MAX);
	}
	listing->has_families = has_families(listing);
	choose_columns(listing);
	if (!json)
		print_heading(stdout, "%*s %s%-7s %-*s %-*s %9s %9s %s%s%*s%s%s",
			      listing->pid_columns, "PID", listing->with_parent ? " PARENT " : "",
			      "STATE", listing->user_columns, "USER", listing->command_columns,
			      "COMMAND", "LIVE", "PEAK", listing->has_families ? "INHERITED " : "",
			      listing->with_rss ? "      RSS " : "", listing->age_columns, "AGE",
			      listing->with_end ? " END (UTC)" : "",
			      listing->with_paths ? "  LEDGER" : "");
	bool is_any_end_unknown = false;

	for (size_t i = 0; i < listing->count; i++) {
		const struct entry *entry = &listing->entries[i];

		if (json)
			print_ledger_json(entry);
		else
			print_ledger(listing, entry);
		is_any_end_unknown |= !is_running(entry) && !end_time_of(entry);
	}
	if (is_any_end_unknown && !json && fflush(stdout) == 0)
		cli_warn("a ledger of the first release does not know when its process ended");
	return STATUS_OK;
}

static void print_dumped(const struct entry *entry, size_t number)
{
	char seconds[SECONDS_LENGTH + 1];

	snprintf(seconds, sizeof(seconds), "%.19s", human_time(entry->time_ns).text);
	printf("@%-4zu ", number);
	print_name(stdout, seconds, SECONDS_LENGTH);
	printf(" %7ld ", entry->pid);
	print_name(stdout, entry->command, COMMAND_COLUMNS - 2);
	putchar(' ');
	print_name(stdout, reason_words[entry->reason], REASON_COLUMNS);
	printf(" %9s %9s\n", human_bytes(entry->live_bytes).text,
	       human_bytes(entry->peak_bytes).text);
}

static int list_snapshots(struct listing *listing, const char *name, bool json)
{
	struct target *target = target_open(name, TARGET_READ);
	int status = STATUS_OK;

	if (!target)
		return STATUS_FAILED;
	if (!json)
		print_heading(stdout, "%-5s %-*s %7s %-*s %-*s %9s %9s", "@N", SECONDS_LENGTH,
			      "TIME (UTC)", "PID", COMMAND_COLUMNS - 2, "COMMAND", REASON_COLUMNS,
			      "REASON", "LIVE", "PEAK");
	for (size_t i = 0; i < target_snapshot_count(target); i++) {
		const struct entry *entry = add_entry(listing, target, i);
		size_t number = target_snapshot_number(target, i);

		if (!entry)
			status = STATUS_FAILED;
		else if (json)
			print_json_line(entry,
					json_pack("{sI ss ss}", "snapshot", (json_int_t)number,
						  "time", human_time(entry->time_ns).text, "reason",
						  reason_words[entry->reason]));
		else
			print_dumped(entry, number);
	}
	target_close(target);
	return status;
}

static int list(const struct invocation *call)
{
	struct listing listing = { .user_columns = sizeof("USER") - 1,
				   .command_columns = sizeof("COMMAND") - 1,
				   .age_columns = sizeof("AGE") - 1,
				   .with_paths = call->values[FLAG_PATHS] != NULL,
				   .with_exited_forks = call->values[FLAG_ALL] != NULL };
	bool json;

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json))
		return STATUS_USAGE;
	int status = call->operand_count ? list_snapshots(&listing, call->operands[0], json) :
					   list_ledgers(&listing, json);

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
