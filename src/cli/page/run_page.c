#include "cli/page/run_page.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/cli.h"
#include "cli/page/recording.h"
#include "cli/target/target.h"

struct run_page {
	const char *path;
	pid_t pid;
	struct recording *recording;
	struct target *target; /* NULL until the process has a ledger */
	bool is_readable;
};

struct run_page *run_page_new(const char *path, pid_t pid)
{
	struct run_page *page = cli_must(calloc(1, sizeof(*page)));

	*page = (struct run_page){ .path = path, .pid = pid, .recording = recording_new() };
	return page;
}

/* After an exec the process has a new ledger, and the page is of the program that came last. */
static void follow_exec(struct run_page *page)
{
	if (page->target && target_is_alive(page->target))
		return;
	struct target *next = target_try_pid(page->pid);

	if (!next)
		return;
	recording_free(page->recording);
	page->recording = recording_new();
	target_close(page->target);
	page->target = next;
	page->is_readable = true;
}

int run_page_update(struct run_page *page)
{
	follow_exec(page);
	if (page->is_readable && target_is_alive(page->target))
		page->is_readable = recording_sample(page->recording, page->target, page->path);
	return recording_interval_ms(page->recording);
}

/*
 * The summary at exit holds only the largest stacks, but the ledger that is still mapped has them
 * all. The other tables are the summary's, so that the page agrees with what `run` printed.
 */
static void add_last(struct run_page *page, struct snapshot *last)
{
	struct snapshot whole = { 0 };

	if (page->is_readable && target_read(page->target, &whole) &&
	    snapshot_same_process(&whole, last)) {
		memcpy(whole.tables, last->tables, TABLE_MODULES * sizeof(struct table));
		whole.reason = last->reason;
		whole.time = last->time;
		whole.warnings = last->warnings;
		whole.warning_count = last->warning_count;
		last = &whole;
	}
	recording_add_whole(page->recording, last, page->target);
	snapshot_release(&whole);
}

bool run_page_finish(struct run_page *page, struct snapshot *last, int wait_status, bool is_quiet)
{
	bool is_written = false;

	if (last->command) {
		recording_set_wait_status(page->recording, wait_status);
		add_last(page, last);
		is_written = recording_write_page(page->recording, page->path);
	} else {
		cli_fail("there are no figures for %s", page->path);
	}
	if (is_written && !is_quiet)
		cli_warn("wrote %s", page->path);
	target_close(page->target);
	recording_free(page->recording);
	free(page);
	return is_written;
}
