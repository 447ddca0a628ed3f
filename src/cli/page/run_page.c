#include "cli/page/run_page.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/cli.h"
#include "cli/page/recording.h"

/* How often to look for a ledger, or at one that has ended. */
enum { LOOK_MS = 10, IDLE_LOOK_MS = 200, LOOKS_BEFORE_IDLE = 100 };

struct run_page {
	pid_t pid;
	struct recording recording; /* its target is NULL until the process has a ledger */
	bool is_unreadable;
	int idle_looks;
};

struct run_page *run_page_new(const char *path, pid_t pid, pid_t tree_root)
{
	struct run_page *page = cli_must(calloc(1, sizeof(*page)));

	page->pid = pid;
	page->recording.path = path;
	page->recording.descendants = tree_root ? descendants_of_pid(tree_root, pid) : NULL;
	return page;
}

/* After an exec the process has a new ledger, and the page is of the program that came last. */
static bool follow_exec(struct run_page *page)
{
	struct recording *recording = &page->recording;

	if (recording->target && target_is_alive(recording->target))
		return !page->is_unreadable;
	struct target *next = target_try_pid(page->pid);

	if (!next)
		return false;
	recording_release(recording);
	*recording = (struct recording){ .path = recording->path, .target = next, .asks = true };
	return true;
}

int run_page_update(struct run_page *page)
{
	if (!page->recording.descendants && !follow_exec(page))
		return page->idle_looks++ < LOOKS_BEFORE_IDLE ? LOOK_MS : IDLE_LOOK_MS;
	int wait_ms = recording_step(&page->recording);

	page->is_unreadable = wait_ms < 0;
	page->idle_looks = 0;
	return page->is_unreadable ? IDLE_LOOK_MS : wait_ms;
}

/*
 * The summary at exit holds only the largest stacks, but the ledger that is still mapped has them
 * all. The other tables are the summary's, so that the page agrees with what `run` printed.
 */
static bool write_process(struct run_page *page, struct snapshot *last)
{
	struct tree whole = { 0 };
	struct snapshot *snapshot = &whole.merged;
	bool is_written;

	if (page->recording.target && !page->is_unreadable &&
	    target_read(page->recording.target, snapshot) &&
	    snapshot_same_process(snapshot, last)) {
		memcpy(snapshot->tables, last->tables, TABLE_MODULES * sizeof(struct table));
		snapshot->reason = last->reason;
		snapshot->time_ns = last->time_ns;
		snapshot->warnings = last->warnings;
		snapshot->warning_count = last->warning_count;
		is_written = recording_write(&page->recording, &whole);
	} else {
		struct tree summary = { .merged = *last };

		is_written = recording_write(&page->recording, &summary);
		*last = summary.merged;
	}
	tree_release(&whole);
	return is_written;
}

void run_page_note_child(struct run_page *page, const char *command, int64_t pid,
			 int64_t peak_bytes)
{
	left_out_offer(&page->recording.left_out, command, pid, peak_bytes);
}

bool run_page_finish(struct run_page *page, struct snapshot *last, int wait_status, bool is_quiet)
{
	struct recording *recording = &page->recording;
	struct tree tree = { 0 };
	bool is_written = false;

	recording->has_wait_status = true;
	recording->wait_status = wait_status;
	/* A tree may have ended before any reading. */
	if (recording->descendants && recording_read(recording, &tree))
		is_written = recording_write(recording, &tree);
	else if (last->command)
		is_written = write_process(page, last);
	else
		cli_fail("there are no figures for %s", recording->path);
	if (is_written && !is_quiet)
		cli_warn("wrote %s", recording->path);
	tree_release(&tree);
	recording_release(recording);
	free(page);
	return is_written;
}
