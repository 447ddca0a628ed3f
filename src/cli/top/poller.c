#include "cli/top/poller.h"

#include <math.h>

#include "base/compiler.h"
#include "base/os.h"
#include "cli/common/array.h"
#include "cli/os/proc.h"
#include "cli/output/explanation.h"
#include "cli/symbols/stack_names.h"
#include "cli/tree/tree.h"

/* Trends change slowly, and the history behind them takes longer to read than the rest. */
#define TREND_INTERVAL_NS (5 * NS_PER_SECOND)

static struct reading *spare_reading(struct poller *poller)
{
	struct reading *reading = poller->readings;

	while (reading == poller->latest || reading == poller->previous ||
	       reading == poller->baseline || reading == poller->with_trends)
		reading++;
	tree_release(&reading->tree);
	return reading;
}

static bool has_fresh_trends(const struct poller *poller)
{
	return poller->with_trends &&
	       os_clock_ns(CLOCK_MONOTONIC) - poller->with_trends->clock_ns < TREND_INTERVAL_NS;
}

bool poller_lacks(const struct poller *poller, unsigned unneeded)
{
	return poller->state == POLLER_RUNNING &&
	       poller->latest->omitted & (OMIT_STACKS | OMIT_RESIDENT) & ~unneeded;
}

static bool read_process(const struct poller *poller, struct reading *reading, bool alive)
{
	struct snapshot *snapshot = &reading->tree.merged;

	if (!target_read(poller->target, snapshot))
		return false;
	struct summary_row *total = snapshot->tables[TABLE_GLOBAL].rows;

	bool has_parts =
		!(reading->omitted & OMIT_RESIDENT) && resident_read(poller->target, snapshot);

	if (!has_parts && alive && poller->is_pid_visible) {
		total->resident_bytes = proc_resident_bytes(target_pid(poller->target));
		total->resident_ns = snapshot->time_ns;
	}
	return true;
}

static const char *judge(struct tree *tree, const struct target *target)
{
	struct verdict_request request = { .names.target = target };
	struct writer out = writer_growing(&tree->merged.arena);

	explanation_write_headlines(&out, verdict_of_tree(tree, request), (struct text_style){ 0 });
	return out.text;
}

static void make_latest(struct poller *poller, struct reading *reading, bool alive)
{
	poller->state = alive ? POLLER_RUNNING : POLLER_ENDED;
	poller->previous = alive ? poller->latest : NULL;
	poller->latest = reading;
	stacks_name_lazily(&reading->tree.merged,
			   &(struct name_request){ .target = poller->target });
	if (!(reading->omitted & OMIT_HISTORY)) {
		poller->with_trends = reading;
		reading->headlines = judge(&reading->tree, poller->target);
	}
	const struct summary_row *total = snapshot_global(&reading->tree.merged);
	int64_t bytes = total->current_bytes;

	/* When the owner of a block dies, a tree still holds the block, as an inherited one. */
	if (poller->is_tree)
		figure_add(&bytes, total->inherited_bytes);
	poller->history[poller->point_count++ % POLLER_HISTORY] =
		(struct history_point){ reading->clock_ns, bytes };
}

static void stop_polling(struct poller *poller, enum poller_state state)
{
	poller->state = state;
	poller->previous = NULL;
}

static void advance_process(struct poller *poller, struct reading *reading, unsigned unneeded)
{
	/* Asked first, so that the last reading is taken after the process's last write. */
	bool alive = target_is_alive(poller->target);

	/* The last reading has to serve every view. */
	reading->omitted = alive ? unneeded : 0;
	reading->tree.merged.omitted = reading->omitted & ~OMIT_RESIDENT;
	if (read_process(poller, reading, alive))
		make_latest(poller, reading, alive);
	else
		stop_polling(poller, POLLER_UNREADABLE);
}

static bool has_member(const struct tree *tree, const struct snapshot *wanted)
{
	array_each(member, tree->members, tree->count)
		if (member->snapshot && snapshot_same_process(member->snapshot, wanted))
			return true;
	return false;
}

static bool has_lost_process(const struct tree *tree, const struct tree *earlier)
{
	for (size_t i = 0; i < earlier->count; i++)
		if (earlier->members[i].snapshot && !has_member(tree, earlier->members[i].snapshot))
			return true;
	return false;
}

static void take_tree(struct poller *poller, struct reading *reading)
{
	struct tree *tree = &reading->tree;

	reading->omitted = tree->omitted;
	reading->has_lost_process = poller->latest && has_lost_process(tree, &poller->latest->tree);
	if (!poller->target || !target_is_alive(poller->target)) {
		target_close(poller->target);
		poller->target = tree_open_first(tree);
	}
	make_latest(poller, reading, tree_is_running(tree));
}

/* A tree that ends in good order leaves no ledger, so any reading may have to serve every view. */
static void advance_tree(struct poller *poller, struct reading *reading, unsigned unneeded)
{
	reading->tree =
		(struct tree){ .omitted = unneeded & OMIT_HISTORY, .insists = poller->insists };
	if (tree_read_again(&reading->tree, &poller->latest->tree))
		take_tree(poller, reading);
	else
		stop_polling(poller, POLLER_GONE);
}

void poller_advance(struct poller *poller, unsigned unneeded)
{
	if (poller->state != POLLER_RUNNING)
		return;
	struct reading *reading = spare_reading(poller);

	if (!has_fresh_trends(poller))
		unneeded = 0;
	reading->clock_ns = os_clock_ns(CLOCK_MONOTONIC);
	if (poller->is_tree)
		advance_tree(poller, reading, unneeded);
	else
		advance_process(poller, reading, unneeded);
}

bool poller_start(struct poller *poller, struct target *target)
{
	*poller = (struct poller){ .target = target,
				   .is_dump = !target_view(target),
				   .state = POLLER_RUNNING };
	poller->is_pid_visible = target_is_alive(target) && target_pid_is_visible(target);
	poller_advance(poller, 0);
	poller->baseline = poller->latest;
	return poller->latest != NULL;
}

bool poller_start_tree(struct poller *poller, const char *name, bool insists)
{
	struct reading *reading = poller->readings;

	*poller = (struct poller){ .is_tree = true, .insists = insists };
	reading->tree.insists = insists;
	reading->clock_ns = os_clock_ns(CLOCK_MONOTONIC);
	if (!tree_read_named(&reading->tree, name))
		return false;
	poller->is_dump = !reading->tree.root.own_pid;
	take_tree(poller, reading);
	poller->baseline = reading;
	return true;
}

const struct history_point *poller_point(const struct poller *poller, size_t age)
{
	return &poller->history[(poller->point_count - 1 - age) % POLLER_HISTORY];
}

int64_t poller_rate(const struct poller *poller, int64_t change)
{
	if (!poller->previous)
		return FIGURE_NULL;
	double rate = round((double)change * NS_PER_SECOND /
			    (double)(poller->latest->clock_ns - poller->previous->clock_ns));

	return fabs(rate) < 0x1p63 ? (int64_t)rate : FIGURE_NULL;
}

void poller_stop(struct poller *poller)
{
	for (size_t i = 0; i < ARRAY_LENGTH(poller->readings); i++)
		tree_release(&poller->readings[i].tree);
	if (poller->is_tree)
		target_close(poller->target);
}
