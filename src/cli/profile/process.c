#include "cli/profile/process.h"

#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "cli/os/proc.h"
#include "ledger/note.h"
#include "ledger/request.h"
#include "report/tables.h"

enum answer { ANSWER_DONE, ANSWER_PENDING, ANSWER_FAILED };

const char *const action_words[ACTIONS] = { "flush", "on", "off" };
static const enum request requests[ACTIONS] = { REQUEST_PROFILE_FLUSH, REQUEST_PROFILE_ON,
						REQUEST_PROFILE_OFF };

static bool find_newest(struct target *target, const char *root, struct profile_place *place)
{
	struct snapshot snapshot = { 0 };

	if (!target_read(target, &snapshot))
		return false;
	const struct profile_row *rows = snapshot.tables[TABLE_PROFILES].rows;
	size_t count = snapshot.tables[TABLE_PROFILES].count;

	if (count)
		place_find(place, rows[count - 1].path,
			   target_is_alive(target) ? target_pid(target) : 0, root);
	else
		cli_fail(
			"the ledger of process %ld names no heap profile: if there is one, it is in "
			"its HEAPLEDGER_PROFILE_DIR",
			target_pid(target));
	snapshot_release(&snapshot);
	return count;
}

/* Known from the start, so an idle process need not be waited for to say it. */
static bool lacks_jemalloc(const struct target *target)
{
	char detected[NOTE_TEXT_BYTES];

	note_get(target_view(target), NOTE_VARIABLE, "jemalloc_detected", detected);
	return !strcmp(detected, "OFF");
}

static enum answer ask(struct target *target, enum profile_action action, long seconds)
{
	int64_t pid = target_pid(target);
	char failure[NOTE_TEXT_BYTES];

	if (lacks_jemalloc(target)) {
		cli_fail("process %ld does not use jemalloc, which makes the heap profiles: "
			 "start it with 'heapledger run --profile'",
			 pid);
	} else if (target_request(target, requests[action], (int)seconds * 1000)) {
		note_get(target_view(target), NOTE_ANSWER, ANSWER_PROFILE, failure);
		if (!*failure)
			return ANSWER_DONE;
		cli_fail("process %ld: %s", pid, failure);
	} else if (target_is_alive(target)) {
		cli_warn("'%s' is pending: process %ld serves it at its next allocation%s",
			 action_words[action], pid,
			 action == ACTION_FLUSH ? ", and 'heapledger report' then names the file" :
						  "");
		return ANSWER_PENDING;
	} else {
		cli_fail("process %ld ended or called exec before it served the request", pid);
	}
	return ANSWER_FAILED;
}

/* A path stands alone on its line, so that a script can pass it on. */
static bool confirm(struct target *target, enum profile_action action)
{
	struct profile_place place;
	char shown[4 * sizeof(place.path)];
	struct writer out = writer_fixed(shown, sizeof(shown));

	if (action != ACTION_FLUSH) {
		printf("Heap profiling is %s in process %ld.\n", action_words[action],
		       target_pid(target));
		return true;
	}
	if (!find_newest(target, NULL, &place))
		return false;
	escape_terminal(&out, place.path);
	puts(shown);
	return true;
}

int profile_process_run(const char *name, enum profile_action action, long wait_seconds)
{
	struct target *target = target_open(name, TARGET_WRITE);
	enum answer answer = target ? ask(target, action, wait_seconds) : ANSWER_FAILED;
	bool failed =
		answer == ANSWER_FAILED || (answer == ANSWER_DONE && !confirm(target, action));

	target_close(target);
	return failed ? STATUS_FAILED : STATUS_OK;
}

/* The ledger says only whether sampling is on now, so this tells a profiler that is switched off.
 */
static bool was_started_with_profiler(int64_t pid)
{
	char *settings = proc_variable(pid, "MALLOC_CONF");
	bool found = settings && strstr(settings, "prof:true");

	free(settings);
	return found;
}

bool profile_process_has_profiler(const struct target *target, const struct snapshot *snapshot)
{
	const char *state = table_variable(snapshot, "jemalloc_profiling");

	if (snapshot->tables[TABLE_PROFILES].count)
		return true;
	return target_is_alive(target) && !lacks_jemalloc(target) &&
	       ((state && !strcmp(state, "ON")) ||
		(target_pid_is_visible(target) && was_started_with_profiler(target_pid(target))));
}

bool profile_process_fetch(const struct profile_options *options, struct target *target,
			   struct profile_place *place)
{
	return (!target_is_alive(target) ||
		ask(target, ACTION_FLUSH, options->wait_seconds) == ANSWER_DONE) &&
	       find_newest(target, options->names.search.root, place);
}
