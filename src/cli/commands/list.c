#include <jansson.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/os.h"
#include "cli/common/commands.h"
#include "cli/common/print.h"
#include "cli/target/locate.h"
#include "cli/target/target.h"
#include "ledger/view.h"

enum { FLAG_FORMAT, FLAG_PATHS };
enum { USER_COLUMNS = 9, COMMAND_COLUMNS = 18, REASON_COLUMNS = 9, SECONDS_LENGTH = 19 };
enum { AGE_COLUMNS = 12, DAY_SECONDS = 24 * 60 * 60 };

struct entry {
	const char *path;
	const char *user;
	const char *command;
	const char *reason;
	const char *time;
	const char *last_active_time; /* NULL in the first release */
	int64_t pid, start_ns, live_bytes, peak_bytes;
};

struct listing {
	struct entry *entries;
	size_t count;
	int user_columns, command_columns;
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
	const char *last_active = snapshot_global(&snapshot)->last_active_time;

	listing->entries =
		cli_must(reallocarray(listing->entries, listing->count + 1, sizeof(struct entry)));
	listing->entries[listing->count] = (struct entry){
		.command = arena_text(&listing->arena, snapshot.command),
		.reason = arena_text(&listing->arena, snapshot.reason),
		.time = arena_text(&listing->arena, snapshot.time),
		.last_active_time = last_active ? arena_text(&listing->arena, last_active) : NULL,
		.pid = target_pid(target),
		.live_bytes = snapshot_global(&snapshot)->current_bytes,
		.peak_bytes = snapshot_global(&snapshot)->high_bytes,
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
	struct entry *entry = add_entry(listing, target, 0);
	const struct passwd *user = getpwuid(target_owner(target));
	char uid[16];

	if (!entry)
		return;
	snprintf(uid, sizeof(uid), "%u", target_owner(target));
	entry->user = keep_text(listing, user ? user->pw_name : uid);
	entry->path = keep_text(listing, target_path(target));
	entry->start_ns = target_view(target)->header->start_ns;
	widen(&listing->user_columns, entry->user, USER_COLUMNS);
	widen(&listing->command_columns, entry->command, COMMAND_COLUMNS);
}

static bool is_running(const struct entry *entry)
{
	return !strcmp(entry->reason, "live");
}

static const char *state_of(const struct entry *entry)
{
	if (is_running(entry))
		return "running";
	return strcmp(entry->reason, "exit") != 0 ? "dead" : "exited";
}

/* The running first, and the newest first within each state. */
static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;
	int by_state = strcmp(state_of(b), state_of(a));

	return by_state ? by_state : (a->start_ns < b->start_ns) - (a->start_ns > b->start_ns);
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

/* When a process that is not running last used the heap; otherwise, or if unknown, NULL. */
static const char *end_time_of(const struct entry *entry)
{
	return is_running(entry) ? NULL : entry->last_active_time;
}

/* As ps does, it gives the time for the last day, and the date for anything earlier. */
static void print_age_and_end(const struct entry *entry)
{
	int64_t now_ns = os_clock_ns(CLOCK_REALTIME);
	struct phrase age = human_duration(now_ns - entry->start_ns), end = { "-" };
	struct tm date = { 0 };
	const char *end_time = end_time_of(entry);
	const char *fraction = end_time ? strptime(end_time, "%Y-%m-%dT%H:%M:%S.", &date) : NULL;
	bool is_upper_bound = !fraction && !is_running(entry);

	if (fraction) {
		int64_t end_ns =
			timegm(&date) * NS_PER_SECOND + strtol(fraction, NULL, 10) * 1000000;
		bool is_recent = now_ns - end_ns < DAY_SECONDS * NS_PER_SECOND;

		strftime(end.text, sizeof(end.text), is_recent ? "%H:%M:%S" : "%b %d", &date);
		age = human_duration(end_ns - entry->start_ns);
	}
	printf(" %*s%s %9s", AGE_COLUMNS - (int)strlen(age.text), is_upper_bound ? "<" : "",
	       age.text, is_upper_bound ? "unknown" : end.text);
}

static void print_ledger(const struct listing *listing, const struct entry *entry, bool with_path)
{
	printf("%7ld %-7s ", entry->pid, state_of(entry));
	print_name(stdout, entry->user, listing->user_columns);
	putchar(' ');
	print_name(stdout, entry->command, listing->command_columns);
	printf(" %9s %9s", human_bytes(entry->live_bytes).text,
	       human_bytes(entry->peak_bytes).text);
	print_age_and_end(entry);
	if (with_path) {
		fputs("  ", stdout);
		print_name(stdout, entry->path, escape_width(entry->path));
	}
	putchar('\n');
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

static int list_ledgers(struct listing *listing, bool json, bool with_paths)
{
	target_each_ledger(add_ledger, listing);
	if (!listing->count) {
		explain_empty_list();
		return STATUS_OK;
	}
	qsort(listing->entries, listing->count, sizeof(struct entry), compare_entries);
	if (!json)
		print_heading(stdout, "%7s %-7s %-*s %-*s %9s %9s %*s %9s%s", "PID", "STATE",
			      listing->user_columns, "USER", listing->command_columns, "COMMAND",
			      "LIVE", "PEAK", AGE_COLUMNS, "AGE", "END (UTC)",
			      with_paths ? "  LEDGER" : "");
	bool is_any_end_unknown = false;

	for (size_t i = 0; i < listing->count; i++) {
		const struct entry *entry = &listing->entries[i];

		if (json)
			print_json_line(entry,
					json_pack("{ss ss ss ss ss?}", "state", state_of(entry),
						  "user", entry->user, "start_time",
						  human_time(entry->start_ns).text, "path",
						  entry->path, "end_time", end_time_of(entry)));
		else
			print_ledger(listing, entry, with_paths);
		is_any_end_unknown |= !is_running(entry) && !end_time_of(entry);
	}
	if (is_any_end_unknown && !json && fflush(stdout) == 0)
		cli_warn("a ledger of the first release does not know when its process ended");
	return STATUS_OK;
}

static void print_dumped(const struct entry *entry, size_t number)
{
	char seconds[SECONDS_LENGTH + 1];

	snprintf(seconds, sizeof(seconds), "%s", entry->time);
	printf("@%-4zu ", number);
	print_name(stdout, seconds, SECONDS_LENGTH);
	printf(" %7ld ", entry->pid);
	print_name(stdout, entry->command, COMMAND_COLUMNS - 2);
	putchar(' ');
	print_name(stdout, entry->reason, REASON_COLUMNS);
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
						  "time", entry->time, "reason", entry->reason));
		else
			print_dumped(entry, number);
	}
	target_close(target);
	return status;
}

static int list(const struct invocation *call)
{
	struct listing listing = { .user_columns = sizeof("USER") - 1,
				   .command_columns = sizeof("COMMAND") - 1 };
	bool json;

	if (!print_parse_format(call->command, call->values[FLAG_FORMAT], &json))
		return STATUS_USAGE;
	int status = call->operand_count ? list_snapshots(&listing, call->operands[0], json) :
					   list_ledgers(&listing, json, call->values[FLAG_PATHS]);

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
		   "If HEAPLEDGER_DIR is set, only the ledgers there are listed.\n"
		   "Given a JSON dump, it lists the snapshots in it.\n",
	.examples = "  heapledger list\n"
		    "  heapledger list dump.json\n",
	.flags =
		(const struct flag[]){
			[FLAG_FORMAT] = { "format", "text|json", "json has one object a line" },
			[FLAG_PATHS] = { "paths", NULL, "also show each ledger's file" },
			{ 0 },
		},
	.max_operands = 1,
	.run = list,
};
