#include "cli/page/run_page.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/cli.h"
#include "cli/page/descendants.h"
#include "cli/page/recording.h"
#include "cli/target/target.h"

struct run_page {
	const char *path;
	pid_t pid;
	struct recording *recording;
	struct target *target; /* NULL until the process has a ledger */
	bool is_readable;
	struct descendants *descendants; /* NULL unless the page is of the tree */
};

struct run_page *run_page_new(const char *path, pid_t pid, pid_t tree_root)
{
	struct run_page *page = cli_must(calloc(1, sizeof(*page)));

	*page = (struct run_page){ .path = path, .pid = pid, .recording = recording_new() };
	page->descendants = tree_root ? descendants_of_pid(tree_root, pid) : NULL;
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
	if (page->descendants)
		recording_sample_tree(page->recording, page->descendants, page->path);
	else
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
		whole.time_ns = last->time_ns;
		whole.warnings = last->warnings;
		whole.warning_count = last->warning_count;
		last = &whole;
	}
	recording_add_whole(page->recording, last, page->target);
	snapshot_release(&whole);
}

/* Returns false if the page is not of a tree, or if all of that ended before any reading. */
static bool add_last_tree(struct run_page *page)
{
	struct tree tree = { 0 };
	bool is_read = page->descendants && descendants_read(page->descendants, &tree);

	if (is_read)
		recording_add_tree(page->recording, &tree,
				   descendants_any_target(page->descendants));
	tree_release(&tree);
	return is_read;
}

void run_page_note_child(struct run_page *page, const char *command, int64_t pid,
			 int64_t peak_bytes)
{
	recording_note_left_out(page->recording, command, pid, peak_bytes);
}

bool run_page_finish(struct run_page *page, struct snapshot *last, int wait_status, bool is_quiet)
{
	bool is_written = false;

	recording_set_wait_status(page->recording, wait_status);
	if (add_last_tree(page)) {
		is_written = recording_write_page(page->recording, page->path);
	} else if (last->command) {
		add_last(page, last);
		is_written = recording_write_page(page->recording, page->path);
	} else {
		cli_fail("there are no figures for %s", page->path);
	}
	if (is_written && !is_quiet)
		cli_warn("wrote %s", page->path);
	target_close(page->target);
	descendants_free(page->descendants);
	recording_free(page->recording);
	free(page);
	return is_written;
}
