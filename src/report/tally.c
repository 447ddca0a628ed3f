#include "report/tally.h"

#include "base/sort.h"
#include "count/bucket.h"

/* A reader never waits. After MAX_READS tries at changing figures, it keeps the last. */
enum { MAX_READS = 4, STEADY_BLOCKS = 64 };

/* The buckets' levels are summed into this many slots, to measure how far they move. */
enum { LEVEL_SLOTS = 1024 };

struct bucket_copy {
	const struct bucket *bucket;
	uint32_t generation;
	struct thread_event *thread_event;
	long thread_event_index, thread_index;
	ref event;
	amount alloc, free, claimed;
	int64_t variance;
	int64_t bucket_level_bytes;	/* before the unsent frees are taken off */
	amount unsent, unsent_of_owner; /* the latter will still reach the account's rows */
	struct bucket_removals removals;
	bool may_lack_batch; /* a thread was stopped or killed while it sent one here */
};

/* A batch of remote frees, and the bucket that it was for when the reading began. */
struct listed_batch {
	const struct remote_batch *batch;
	const struct bucket *bucket;
	uint32_t bucket_serial;
};

/* By falling serial of their bucket, which is the order in which the buckets are read. */
struct batch_list {
	const void **items;
	size_t count;
};

long tally_index(const struct tally *tally, ref at, enum record_kind kind)
{
	const struct record *record = view_find(tally->view, at, kind);
	size_t serial = record ? record->serial : SIZE_MAX;

	return serial < tally->counts[kind] ? (long)serial : -1;
}

static void copy_owner(const struct tally *tally, struct bucket_copy *copy)
{
	ref at = copy->bucket->thread_event;
	struct thread_event *own = view_find(tally->view, at, RECORD_THREAD_EVENT);

	copy->thread_event = own;
	copy->thread_event_index = tally_index(tally, at, RECORD_THREAD_EVENT);
	copy->thread_index = own ? tally_index(tally, own->thread, RECORD_THREAD) : -1;
	copy->event = own ? own->record.key[THREAD_EVENT_NAME] : 0;
}

static bool is_read_before(const void *first, const void *second)
{
	return ((const struct listed_batch *)first)->bucket_serial >
	       ((const struct listed_batch *)second)->bucket_serial;
}

static struct batch_list list_batches(const struct tally *tally, struct arena *arena)
{
	size_t most = tally->counts[RECORD_THREAD] * THREAD_BATCHES;
	struct listed_batch *listed = arena_array(arena, most, sizeof(*listed));
	struct batch_list list = { arena_array(arena, most, sizeof(void *)), 0 };

	for (size_t i = 0; listed && list.items && i < most; i++) {
		const struct remote_batch *batch =
			&tally->threads[i / THREAD_BATCHES].thread->batches[i % THREAD_BATCHES];
		ref at = owner_id_bucket(batch->owner_id);
		const struct bucket *bucket = at ? view_find(tally->view, at, RECORD_BUCKET) : NULL;

		if (!bucket)
			continue;
		*listed = (struct listed_batch){ batch, bucket, bucket->record.serial };
		list.items[list.count++] = listed++;
	}
	sort_pointers(list.items, list.count, is_read_before);
	return list;
}

/* Adds the frees that wait in a batch to the copy of their bucket. */
static void add_batch(const struct tally *tally, const struct remote_batch *batch,
		      struct bucket_copy *copy)
{
	owner_id_t owner_id = batch->owner_id;
	enum removal_kind how = batch_removal_kind(batch);
	amount sum = amount_load(&batch->sum);
	bool owner_lives = copy->generation == owner_id_generation(owner_id);

	acquire_fence();
	if (batch->owner_id != owner_id ||
	    view_find(tally->view, owner_id_bucket(owner_id), RECORD_BUCKET) != copy->bucket)
		return;
	amount_add(bucket_remote_sum(&copy->removals, how, owner_lives), sum);
	copy->unsent += sum;
	if (owner_lives)
		copy->unsent_of_owner += sum;
}

static int64_t level_bytes_of(amount alloc, amount free, const struct bucket_removals *removals)
{
	return (alloc - free - amount_load(&removals->by_others) - amount_load(&removals->late) -
		amount_load(&removals->orphans_freed))[BYTES];
}

/* The owner's exit made orphans of blocks that had been freed already, which is undone here. */
static void count_late_frees(struct bucket_removals *removals)
{
	amount late = amount_load(&removals->late);

	amount_add(&removals->by_others, late);
	amount_add(&removals->orphaned, -late);
	amount_add(&removals->past_balanced, late);
	amount_add(&removals->past_by_others, late);
}

/*
 * Reads a bucket and the first `batch_count` batches. It reads again if a batch may have moved into
 * the bucket meanwhile, or if the reader was held up between `free` and `alloc`.
 */
static void copy_bucket(const struct tally *tally, const struct batch_list *batches,
			size_t batch_count, struct bucket_copy *copy)
{
	const struct bucket *bucket = copy->bucket;
	const struct shared_amount *from = (const void *)&bucket->removals;
	struct shared_amount *to = (void *)&copy->removals;

	for (int attempt = 0; attempt < MAX_READS; attempt++) {
		uint64_t state = bucket->state;

		copy->generation = bucket->generation;
		copy_owner(tally, copy);
		for (size_t i = 0; i < sizeof(copy->removals) / sizeof(*to); i++)
			amount_store(&to[i], amount_load(&from[i]));
		copy->claimed = amount_load(&bucket->claimed);
		copy->free = amount_load(&bucket->free);
		copy->bucket_level_bytes = level_bytes_of(NOTHING, copy->free, &copy->removals);
		copy->unsent = copy->unsent_of_owner = NOTHING;
		for (size_t i = 0; i < batch_count; i++)
			add_batch(tally, ((const struct listed_batch *)batches->items[i])->batch,
				  copy);
		acquire_fence();
		copy->alloc = amount_load(&bucket->alloc);
		copy->bucket_level_bytes += copy->alloc[BYTES];
		acquire_fence();
		copy->may_lack_batch = state & BUCKET_WRITERS;
		if (amount_load(&bucket->free)[COUNT] - copy->free[COUNT] <= STEADY_BLOCKS &&
		    bucket->state == state && !copy->may_lack_batch)
			break;
	}
	copy->variance = bucket->variance;
	count_late_frees(&copy->removals);
}

/* A batch that moves into its handoff between the two reads would be missed, so it reads again. */
static void add_up_handoffs(struct tally *tally, const struct batch_list *batches)
{
	struct handoff_tally *end = tally->handoffs + tally->counts[RECORD_HANDOFF];
	bool is_steady = false;

	for (int attempt = 0; attempt < MAX_READS && !is_steady; attempt++) {
		int64_t moved = 0;

		for (struct handoff_tally *one = tally->handoffs; one < end; one++) {
			one->sum = amount_load(&one->handoff->sum);
			moved -= one->sum[COUNT];
		}
		acquire_fence();
		for (size_t i = 0; i < batches->count; i++) {
			const struct listed_batch *listed = batches->items[i];
			long index = tally_index(tally, listed->batch->handoff, RECORD_HANDOFF);

			if (index >= 0)
				tally->handoffs[index].sum += amount_load(&listed->batch->sum);
		}
		acquire_fence();
		for (struct handoff_tally *one = tally->handoffs; one < end; one++)
			moved += amount_load(&one->handoff->sum)[COUNT];
		is_steady = !moved;
	}
}

/* What a bucket contributes to the rows of a scope. */
static struct sums shared_sums(const struct bucket_copy *copy, enum scope scope, bool global_event)
{
	amount orphaned = amount_load(&copy->removals.orphaned);
	amount freed = amount_load(&copy->removals.orphans_freed);
	amount claimed_away = amount_load(&copy->removals.orphans_claimed);
	struct sums sums = { .alloc = copy->alloc,
			     .by_others = amount_load(&copy->removals.by_others),
			     .unsent = scope > SCOPE_POOL ? copy->unsent_of_owner : copy->unsent,
			     .lifetime_alloc = copy->alloc,
			     .variance = copy->variance };

	if (scope == SCOPE_POOL)
		sums.alloc += copy->claimed - claimed_away;
	if (scope > SCOPE_POOL) {
		sums.alloc += copy->claimed - orphaned;
		sums.lifetime_alloc += copy->claimed;
	} else {
		sums.by_others += freed;
		if (copy->bucket->is_common && !global_event)
			orphaned = copy->alloc - copy->free;
		sums.orphans = orphaned - freed - claimed_away;
	}
	sums.free = copy->free + sums.by_others;
	return sums;
}

static void add_sums(struct sums *to, const struct sums *sums)
{
	to->alloc += sums->alloc;
	to->free += sums->free;
	to->by_others += sums->by_others;
	to->unsent += sums->unsent;
	to->orphans += sums->orphans;
	to->variance += sums->variance;
	to->lifetime_alloc += sums->lifetime_alloc;
}

static bool add_to_shared_rows(struct tally *tally, const struct bucket_copy *copy)
{
	const struct ledger_view *view = tally->view;
	const struct route *route =
		view_find(view, copy->bucket->record.key[BUCKET_ROUTE], RECORD_ROUTE);
	const struct route *total = route ? view_find(view, route->total, RECORD_ROUTE) : NULL;
	const struct name *event =
		total ? view_find(view, route->record.key[ROUTE_EVENT], RECORD_NAME) : NULL;

	if (!event)
		return false;
	for (enum scope scope = 0;
	     scope < (copy->bucket->is_common ? SCOPE_ACCOUNT : tally->scope_count); scope++) {
		struct sums sums = shared_sums(copy, scope, event->is_global);
		long by_event = tally_index(tally, route->rows[scope], RECORD_ROW);
		long over_events = tally_index(tally, total->rows[scope], RECORD_ROW);

		if (by_event < 0 || over_events < 0)
			return false;
		add_sums(&tally->rows[by_event].sums, &sums);
		add_sums(&tally->rows[over_events].sums, &sums);
	}
	return true;
}

static void add_to_owner(struct tally *tally, const struct bucket_copy *copy)
{
	if (copy->thread_event_index < 0 || copy->thread_index < 0 ||
	    !tally->threads[copy->thread_index].meter)
		return;
	struct meter_tally *total = &tally->threads[copy->thread_index];
	struct meter_tally *thread_event = &tally->thread_events[copy->thread_event_index];
	struct sums sums = shared_sums(copy, SCOPE_ACCOUNT, false);

	sums.alloc -= amount_load(&copy->removals.past_balanced);
	sums.free -= amount_load(&copy->removals.past_balanced);
	sums.by_others -= amount_load(&copy->removals.past_by_others);
	add_sums(&total->sums, &sums);
	add_sums(&thread_event->sums, &sums);
	thread_event->meter = &copy->thread_event->meter;
	thread_event->total = total;
	thread_event->thread = total->thread;
	thread_event->thread_id = total->thread_id;
	thread_event->event = copy->event;
}

/* If the owner has not applied the last reset, it has been idle, so the baseline is its marks. */
static void read_marks(const struct tally *tally, struct meter_tally *own)
{
	const struct meter *meter = own->meter;
	amount current = sums_current(&own->sums);

	own->has_baseline = meter->reset_thread_id == own->thread_id;
	amount baseline = own->has_baseline ? amount_load(&meter->reset_level) : current;

	if (own->thread->reset_epoch != tally->view->header->reset_epoch) {
		own->interval = (struct interval){ baseline, current, baseline, baseline };
		own->high = amount_max(baseline, current);
		own->low = baseline;
		return;
	}
	own->interval = (struct interval){ amount_load(&meter->start), current,
					   amount_load(&meter->high), amount_load(&meter->low) };
	own->high = amount_max(amount_max(own->interval.high, amount_load(&meter->past_high)),
			       baseline);
	own->low = amount_min(own->interval.low, amount_load(&meter->past_low));
}

static void collect_marks(struct tally *tally, struct meter_tally *own)
{
	if (!own->meter)
		return;
	const struct route *route = view_find(tally->view, own->meter->route, RECORD_ROUTE);

	read_marks(tally, own);
	int64_t gain = (own->interval.high - own->interval.start)[BYTES];

	for (enum scope scope = 0; route && scope < tally->scope_count; scope++) {
		long index = tally_index(tally, route->rows[scope], RECORD_ROW);

		if (index < 0)
			continue;
		struct row_tally *row = &tally->rows[index];

		capacity_collect(&row->open, own->interval);
		if (gain > row->largest_gain_bytes)
			row->largest_gain_bytes = gain;
	}
}

/* A thread that exits while it is being read is left out: its records may be another's by now. */
static void drop_exited(struct meter_tally *meters, size_t count)
{
	for (struct meter_tally *own = meters; own < meters + count; own++)
		if (own->meter && own->thread->id != own->thread_id)
			own->meter = NULL;
}

static bool count_live_threads(struct tally *tally, struct arena *arena)
{
	int64_t *by_name = arena_array(arena, tally->counts[RECORD_NAME], sizeof(*by_name));

	if (!by_name)
		return false;
	for (size_t i = 0; i < tally->counts[RECORD_THREAD]; i++) {
		long name = tally_index(tally, tally->threads[i].thread->named_pool, RECORD_NAME);

		if (tally->threads[i].meter && name >= 0)
			by_name[name]++;
	}
	for (size_t i = 0; i < tally->counts[RECORD_ROW]; i++) {
		if (!tally->rows[i].row)
			continue;
		const struct record *row = &tally->rows[i].row->record;
		long name = tally_index(tally, row->key[ROW_SUBJECT], RECORD_NAME);

		if (name >= 0 && !row->key[ROW_EVENT])
			tally->rows[i].threads_live = by_name[name];
	}
	return true;
}

static void place_record(struct tally *tally, struct record *record, enum record_kind kind,
			 size_t index)
{
	if (kind == RECORD_HANDOFF) {
		tally->handoffs[index].handoff = (struct handoff *)record;
	} else if (kind == RECORD_THREAD) {
		struct meter_tally *own = &tally->threads[index];

		own->total = own;
		own->thread = (struct thread *)record;
		own->thread_id = own->thread->id;
		own->meter = own->thread_id ? &own->thread->total : NULL;
	} else if (kind == RECORD_ROW &&
		   (tally->scope_count == SCOPES || record->key[ROW_SCOPE] < tally->scope_count)) {
		tally->rows[index].row = (struct row *)record;
		tally->rows[index].earlier_capacity =
			amount_load(&tally->rows[index].row->alloc_capacity);
	}
}

/* Returns false if the kind's list is damaged. */
static bool place_records(struct tally *tally, struct record *newest, enum record_kind kind)
{
	size_t count = tally->counts[kind];

	for (struct record *record = newest; record && count;
	     record = view_older(tally->view, record))
		place_record(tally, record, kind, --count);
	return !count;
}

/* Counts the records of each kind, and makes the arrays. Returns NULL, or what went wrong. */
static const char *lay_out(struct tally *tally, struct record *newest[], struct arena *arena)
{
	size_t *counts = tally->counts;

	/*
	 * A record refers only to existing records of later kinds. Counting in this order therefore
	 * includes every record that a counted one refers to.
	 */
	for (enum record_kind kind = RECORD_BUCKET; kind <= RECORD_NOTE; kind++) {
		ref at = tally->view->header->newest[kind];

		newest[kind] = view_find(tally->view, at, kind);
		counts[kind] = newest[kind] ? (size_t)newest[kind]->serial + 1 : 0;
		if ((at && !newest[kind]) ||
		    counts[kind] > tally->view->mapped_limit_bytes / view_record_bytes(kind))
			return DAMAGED_LEDGER;
	}
	tally->rows = arena_array(arena, counts[RECORD_ROW], sizeof(*tally->rows));
	tally->threads = arena_array(arena, counts[RECORD_THREAD], sizeof(*tally->threads));
	tally->thread_events =
		arena_array(arena, counts[RECORD_THREAD_EVENT], sizeof(*tally->thread_events));
	tally->handoffs = arena_array(arena, counts[RECORD_HANDOFF], sizeof(*tally->handoffs));
	if (arena->failed)
		return NO_MEMORY;
	for (enum record_kind kind = RECORD_BUCKET + 1; kind <= RECORD_NOTE; kind++)
		if (!place_records(tally, newest[kind], kind))
			return DAMAGED_LEDGER;
	return NULL;
}

/* Each bucket is added to its rows as it is read, so a large ledger needs no large copy. */
static bool add_up_buckets(struct tally *tally, const struct bucket *bucket,
			   struct batch_list batches, int64_t *levels, size_t slots)
{
	size_t left = tally->counts[RECORD_BUCKET];

	for (; bucket && left; bucket = view_older(tally->view, &bucket->record)) {
		struct bucket_copy copy = { .bucket = bucket };
		size_t batch_count = 0;

		left--;
		while (batch_count < batches.count &&
		       ((const struct listed_batch *)batches.items[batch_count])->bucket_serial >=
			       left)
			batch_count++;
		copy_bucket(tally, &batches, batch_count, &copy);
		batches = (struct batch_list){ batches.items + batch_count,
					       batches.count - batch_count };
		if (!add_to_shared_rows(tally, &copy))
			return false;
		add_to_owner(tally, &copy);
		levels[left % slots] += copy.bucket_level_bytes;
		if (copy.may_lack_batch)
			tally->moved_bytes = tally->view->header->unsent_budgets.of[BYTES];
	}
	return !left;
}

/* Buckets are read one after another, so what moves between them meanwhile is missed or doubled. */
static void measure_movement(struct tally *tally, const struct bucket *bucket, int64_t *levels,
			     size_t slots)
{
	bool may_lack_batch = tally->moved_bytes;
	int64_t live_bytes = 0;

	for (; bucket; bucket = view_older(tally->view, &bucket->record)) {
		int64_t level = level_bytes_of(amount_load(&bucket->alloc),
					       amount_load(&bucket->free), &bucket->removals);

		levels[bucket->record.serial % slots] -= level;
		live_bytes += level;
	}
	for (size_t i = 0; i < slots; i++)
		tally->moved_bytes += levels[i] < 0 ? -levels[i] : levels[i];
	tally->has_moved_much =
		may_lack_batch || (tally->moved_bytes > 0 && tally->moved_bytes > live_bytes / 100);
}

const char *tally_ledger(struct tally *tally, const struct ledger_view *view, bool with_accounts,
			 struct arena *arena)
{
	struct record *newest[RECORD_KINDS];

	*tally = (struct tally){ .view = view,
				 .scope_count = with_accounts ? SCOPES : SCOPE_ACCOUNT };
	const char *error = lay_out(tally, newest, arena);

	if (error)
		return error;
	size_t thread_count = tally->counts[RECORD_THREAD];
	size_t thread_event_count = tally->counts[RECORD_THREAD_EVENT];
	size_t slots = thread_count > 1 ? LEVEL_SLOTS : 1;
	const struct bucket *buckets = (const struct bucket *)newest[RECORD_BUCKET];
	struct batch_list batches = list_batches(tally, arena);
	int64_t *levels = arena_array(arena, slots, sizeof(*levels));

	if (arena->failed)
		return NO_MEMORY;
	if (!add_up_buckets(tally, buckets, batches, levels, slots))
		return DAMAGED_LEDGER;
	if (thread_count > 1)
		measure_movement(tally, buckets, levels, slots);
	add_up_handoffs(tally, &batches);
	drop_exited(tally->threads, thread_count);
	drop_exited(tally->thread_events, thread_event_count);
	for (size_t i = 0; i < thread_count; i++)
		collect_marks(tally, &tally->threads[i]);
	for (size_t i = 0; i < thread_event_count; i++)
		collect_marks(tally, &tally->thread_events[i]);
	acquire_fence();
	drop_exited(tally->threads, thread_count);
	drop_exited(tally->thread_events, thread_event_count);
	return count_live_threads(tally, arena) ? NULL : NO_MEMORY;
}
