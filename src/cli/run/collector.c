#include "cli/run/collector.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/target/ledger_file.h"
#include "cli/target/locate.h"
#include "ledger/note.h"

/* Under BATCH_BYTES, the inbox is read at the end, so a short run's summaries come last. */
enum { BATCH_BYTES = 1 << 20, POLLS_PER_SECOND = 5 };

bool collector_open(struct collector *collector, bool wants_all, bool needs_socket)
{
	*collector = (struct collector){ .busy = PTHREAD_MUTEX_INITIALIZER, .complete = true };
	if (inbox_open(&collector->inbox, wants_all, needs_socket)) {
		setenv(OPTION_COLLECT_VARIABLE, collector->inbox.path, 1);
		return true;
	}
	cli_fail("cannot make a temporary file (%s): set TMPDIR to a directory that you can write",
		 strerror(errno));
	return false;
}

static void gather_inbox(struct collector *collector)
{
	off_t end = inbox_size(&collector->inbox);
	struct snapshot snapshot = { 0 };

	for (enum ending ending; inbox_next(&collector->inbox, end, &snapshot, &ending);) {
		collector->visit(&snapshot, ending, "", collector->context);
		snapshot_release(&snapshot);
	}
}

/* This has a thread of its own, so that a slow reader of summaries does not hold up the signals. */
static void *read_batches(void *context)
{
	struct collector *collector = context;

	for (;;) {
		bool is_due =
			inbox_size(&collector->inbox) - collector->inbox.read_bytes >= BATCH_BYTES;
		int64_t next_ns = os_clock_ns(CLOCK_MONOTONIC) + NS_PER_SECOND / POLLS_PER_SECOND;
		struct timespec next = { next_ns / NS_PER_SECOND, next_ns % NS_PER_SECOND };

		if (is_due) {
			pthread_mutex_lock(&collector->busy);
			gather_inbox(collector);
			pthread_mutex_unlock(&collector->busy);
		}
		if (sem_clockwait(&collector->finishing, CLOCK_MONOTONIC, &next) == 0)
			return NULL;
	}
}

void collector_start(struct collector *collector, collector_visit_fn *visit, void *context)
{
	collector->visit = visit;
	collector->context = context;
	sem_init(&collector->finishing, 0, 0);
	collector->has_reader = !pthread_create(&collector->reader, NULL, read_batches, collector);
}

static void gather_own_ledger(struct collector *collector, const struct located *place,
			      struct ledger_file *file)
{
	struct snapshot snapshot = { 0 };
	/* The lock was tested first, so a process that exits just now is not called dead. */
	enum ending ending = file->view.header->state == LEDGER_EXITED ? ENDING_NOT_COLLECTED :
			     place->alive			       ? ENDING_RUNNING :
									 ENDING_DEAD;
	const char *problem = ledger_file_read(file, &snapshot,
					       ending == ENDING_NOT_COLLECTED ? REASON_EXIT :
					       ending == ENDING_RUNNING	      ? REASON_LIVE :
										REASON_DEAD);

	if (problem) {
		cli_warn("cannot read %s: %s", place->path, problem);
		collector->complete = false;
	} else {
		snapshot.pid = place->pid;
		collector->visit(&snapshot, ending, place->path, collector->context);
	}
	snapshot_release(&snapshot);
}

/* A file that is too damaged to name this run is passed over, since it may be anybody's. */
static void gather_ledger(const struct located *place, void *context)
{
	struct collector *collector = context;
	struct ledger_file file = { 0 };
	char path[NOTE_TEXT_BYTES];

	if (!ledger_file_map(&file, place->fd)) {
		note_get(&file.view, NOTE_ANSWER, OPTION_COLLECT_NOTE, path);
		if (!strcmp(path, collector->inbox.path))
			gather_own_ledger(collector, place, &file);
		ledger_file_unmap(&file);
	}
	close(place->fd);
}

bool collector_finish(struct collector *collector)
{
	if (collector->has_reader) {
		sem_post(&collector->finishing);
		pthread_join(collector->reader, NULL);
	}
	if (!collector->visit) {
		inbox_remove(&collector->inbox);
	} else {
		/*
		 * A ledger that is swept after the inbox is removed and before the search is lost,
		 * so nothing comes between those two steps.
		 */
		gather_inbox(collector);
		inbox_remove(&collector->inbox);
		(collector->all_have_ended ? locate_ended : locate_all)(gather_ledger, collector);
		collector->inbox.is_final = true;
		gather_inbox(collector);
	}
	inbox_close(&collector->inbox);
	if (collector->inbox.loss[0])
		cli_warn("the figures of some processes are lost: %s", collector->inbox.loss);
	return collector->complete && !collector->inbox.loss[0];
}
