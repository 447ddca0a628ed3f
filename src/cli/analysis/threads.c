/* Threads that pile up, or that nobody joins. Their stacks are not heap. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "base/proc_stat.h"
#include "cli/analysis/finders.h"
#include "cli/os/proc.h"

enum { LEAST_PILE = 32, MANY_THREADS = 200, EPOCHS = 128 };

/* The rule wants bytes, and this makes one thread enough for it to notice. */
enum { BYTES_PER_THREAD = 1 << 20 };

/* Judges how many of the present threads there were at each moment of the life, since boot. */
static struct trend trend_of_births(struct pid_list threads, int64_t pid, int64_t now_ns,
				    int64_t *start_ns)
{
	struct history_row epochs[EPOCHS] = { 0 };
	struct proc_stat stat;

	*start_ns = proc_stat_read_thread(pid, pid, &stat) ? stat.start_boot_ns : now_ns;
	int64_t width_ns = MAX((now_ns - *start_ns) / EPOCHS, 1);

	for (int i = 0; i < EPOCHS; i++) {
		epochs[i].start_ns = *start_ns + i * width_ns;
		epochs[i].end_ns = epochs[i].start_ns + width_ns;
	}
	for (size_t i = 0; i < threads.count; i++) {
		if (!proc_stat_read_thread(pid, threads.pids[i], &stat))
			continue;
		for (int at = EPOCHS - 1; at >= 0 && epochs[at].start_ns >= stat.start_boot_ns;
		     at--)
			epochs[at].high_bytes = epochs[at].low_bytes += BYTES_PER_THREAD;
	}
	return trend_of((struct series){ epochs, EPOCHS }, 0);
}

struct thread_counts {
	int64_t live, exited;
	const struct summary_row *fullest; /* the pool with the most that live, or NULL */
};

static struct thread_counts count_threads(const struct snapshot *snapshot)
{
	struct thread_counts counts = { 0 };

	table_each(const struct summary_row, pool, snapshot, TABLE_POOL) {
		figure_add(&counts.live, pool->threads_live);
		figure_add(&counts.exited, pool->threads_exited);
		if (!counts.fullest || pool->threads_live > counts.fullest->threads_live)
			counts.fullest = pool;
	}
	return counts;
}

/* The loader allocates a table for each new thread, and frees it along with the thread's stack. */
static bool is_loader(const char *event_name)
{
	return event_name && !strncmp(event_name, "memory/ld-", strlen("memory/ld-"));
}

static int64_t bytes_of_thread_tables(const struct verdict *verdict, const struct call_stack *stack,
				      int64_t unused_ns)
{
	(void)unused_ns;
	if (!is_loader(stack->event_name))
		return 0;
	for (struct frame_walk walk = frame_walk_of(verdict->snapshot, stack);
	     frame_walk_next(&walk);)
		if (walk.frame->function && strstr(walk.frame->function, "_dl_allocate_tls"))
			return ((const struct stack_row *)stack)->current_bytes;
	return 0;
}

void find_piling_threads(struct verdict *verdict)
{
	const struct summary_row *pool = count_threads(verdict->snapshot).fullest;
	int64_t start_ns, now_ns = os_clock_ns(CLOCK_BOOTTIME);

	if (!verdict->can_watch || !pool || pool->threads_live < LEAST_PILE)
		return;
	struct pid_list threads = proc_threads(verdict->pid);
	struct trend trend = trend_of_births(threads, verdict->pid, now_ns, &start_ns);
	int64_t added = trend.grown_bytes / BYTES_PER_THREAD, lasted_ns = now_ns - trend.since_ns;

	free(threads.pids);
	/* Where threads come and go, the survivors are all young, which looks like a late rise. */
	if (trend.kind != TREND_GROWING || added < LEAST_PILE ||
	    (pool->threads_exited > added / 4 && lasted_ns < (now_ns - start_ns) / 4 * 3))
		return;
	struct finding *finding = verdict_add(verdict, FINDING_THREADS);

	finding->trend.since_ns = os_clock_ns(CLOCK_REALTIME) - lasted_ns;
	struct phrase since = verdict_clock(verdict, finding->trend.since_ns);

	say(&finding->headline, "the threads of pool %s by %s since %s", pool->pool,
	    human_count(added).text, since.text);
	say(&finding->text,
	    "Threads are piling up: it has %s, and has gained about %s at an even rate since %s.",
	    human_count((int64_t)threads.count).text, human_count(added).text, since.text);
	say(&finding->text, "Pool %s has %s of them.", pool->pool,
	    human_count(pool->threads_live).text);
	say(&finding->next_step, "Find what they wait for. This stops the process for a moment:");
	say(&finding->next_command, "gdb -p %ld -batch -ex 'thread apply all bt'", verdict->pid);
}

static int64_t blocks_of_loader(const struct snapshot *snapshot)
{
	table_each(const struct summary_row, event, snapshot, TABLE_GLOBAL_BY_EVENT)
		if (is_loader(event->event_name))
			return event->current_count;
	return 0;
}

/* glibc also keeps some stacks of joined threads for reuse, but their number does not go on rising.
 */
void find_unjoined_threads(struct verdict *verdict)
{
	struct snapshot *snapshot = verdict->snapshot;
	struct thread_counts counts = count_threads(snapshot);

	if (counts.exited < LEAST_PILE || blocks_of_loader(snapshot) - counts.live < LEAST_PILE ||
	    verdict_find(verdict, FINDING_THREADS))
		return;
	struct line_ranking lines = lines_by(verdict, false, bytes_of_thread_tables, 0);
	struct series resident = series_find(snapshot, SERIES_RESIDENT);
	struct trend climb = trend_in(snapshot, resident);

	if (!lines.count)
		return;
	struct finding_row row = row_of_line(verdict, lines.lines);
	int64_t unjoined = MIN(counts.exited, blocks_of_loader(snapshot) - counts.live);

	if (row.count - counts.live < LEAST_PILE ||
	    (row.trend.kind != TREND_GROWING &&
	     (climb.kind != TREND_GROWING ||
	      verdict->heap_trend.grown_bytes > climb.grown_bytes / 2 ||
	      unjoined < counts.exited / 2)))
		return;
	struct finding *finding = verdict_add(verdict, FINDING_THREADS);

	row.trend = (struct trend){ .kind = TREND_UNKNOWN };
	finding_offer(finding, row);
	say(&finding->text,
	    "About %s threads have ended that nobody joined, so their stacks are still mapped.",
	    human_count(unjoined).text);
	if (climb.kind == TREND_GROWING) {
		finding->series = resident;
		say_growth(verdict, finding, "Its RSS", "RSS", climb, INT64_MAX);
		writer_text(&finding->headline, ":");
	}
	say(&finding->text, "This line starts them:");
	say(&finding->headline, "the stacks of %s threads that nobody joined, started by %s",
	    human_count(unjoined).text, row.name);
	say(&finding->next_step, "Call pthread_join or pthread_detach for each of those threads.");
}

/* The ledger does not say when each thread began, so this only states the count. */
void find_many_threads(struct verdict *verdict)
{
	struct thread_counts counts = count_threads(verdict->snapshot);

	if (verdict->can_watch || counts.live < MANY_THREADS)
		return;
	struct finding *finding = verdict_add(verdict, FINDING_MANY_THREADS);

	say(&finding->text,
	    "It had %s threads, %s of them in pool %s. Their stacks are not heap, so if that is more than it should have, threads were piling up.",
	    human_count(counts.live).text, human_count(counts.fullest->threads_live).text,
	    counts.fullest->pool);
	say(&finding->next_step, "Find what keeps the threads of pool %s from ending.",
	    counts.fullest->pool);
}
