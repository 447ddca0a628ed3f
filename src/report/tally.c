#include "report/tally.h"

#include "count/bucket.h"

/* A reader never waits: after this many looks at a moving target, it takes what it saw. */
enum { LOOKS = 4, STEADY_BLOCKS = 64 };

struct bucket_copy {
	const struct bucket *bucket;
	uint32_t sequence, generation;
	bool settled;
	long thread_event, thread;
	ref event;
	amount alloc, free, claimed;
	amount unsent, unsent_of_owner; /* the latter will still reach the account's rows */
	struct bucket_losses losses;
};

long tally_index(const struct tally *tally, ref at, enum record_kind kind)
{
	const struct record *record = view_find(tally->view, at, kind);
	size_t serial = record ? record->serial : SIZE_MAX;

	return serial < tally->counts[kind] ? (long)serial : -1;
}

/* Returns the kind's records by serial, or NULL. */
static void **list_records(struct tally *tally, enum record_kind kind, struct arena *arena)
{
	ref newest = tally->view->header->newest[kind];
	struct record *record = view_find(tally->view, newest, kind);
	size_t count = record ? (size_t)record->serial + 1 : 0;

	if ((newest && !record) ||
	    count > tally->view->mapped_limit_bytes / view_record_bytes(kind))
		return NULL;
	void **records = arena_array(arena, count, sizeof(*records));

	tally->counts[kind] = count;
	for (; records && count && record; record = view_older(tally->view, record))
		records[--count] = record;
	return count ? NULL : records;
}

static void copy_owner(const struct tally *tally, struct bucket_copy *copy)
{
	ref at = copy->bucket->thread_event;
	const struct thread_event *thread_event = view_find(tally->view, at, RECORD_THREAD_EVENT);

	copy->thread_event = tally_index(tally, at, RECORD_THREAD_EVENT);
	copy->thread = thread_event ? tally_index(tally, thread_event->thread, RECORD_THREAD) : -1;
	copy->event = thread_event ? thread_event->record.key[THREAD_EVENT_NAME] : 0;
}

/* If the reader is held up between `free` and `alloc`, their difference is too large. */
static void copy_bucket(const struct tally *tally, struct bucket_copy *copy)
{
	const struct bucket *bucket = copy->bucket;
	const struct shared_amount *from = (const void *)&bucket->losses;
	struct shared_amount *to = (void *)&copy->losses;

	for (int look = 0; look < LOOKS; look++) {
		copy->sequence = bucket->sequence;
		copy->generation = bucket->generation;
		copy_owner(tally, copy);
		for (size_t i = 0; i < sizeof(copy->losses) / sizeof(*to); i++)
			amount_store(&to[i], amount_load(&from[i]));
		copy->claimed = amount_load(&bucket->claimed);
		copy->free = amount_load(&bucket->free);
		finish_loads();
		copy->alloc = amount_load(&bucket->alloc);
		finish_loads();
		if (amount_load(&bucket->free)[COUNT] - copy->free[COUNT] <= STEADY_BLOCKS &&
		    bucket->sequence == copy->sequence && copy->sequence % 2 == 0)
			return;
	}
}

struct batch_copy {
	struct bucket_copy *bucket;
	long handoff;
	enum departure how;
	uint32_t generation;
	amount sum;
};

static bool copy_batch(const struct tally *tally, struct bucket_copy *buckets,
		       const struct remote_batch *batch, struct batch_copy *copy)
{
	owner_id_t owner_id = batch->owner_id;

	if (!owner_id)
		return false;
	long bucket = tally_index(tally, owner_id_bucket(owner_id), RECORD_BUCKET);

	*copy = (struct batch_copy){ bucket < 0 ? NULL : &buckets[bucket],
				     tally_index(tally, batch->handoff, RECORD_HANDOFF),
				     batch_departure(batch), owner_id_generation(owner_id),
				     amount_load(&batch->sum) };
	finish_loads();
	return bucket >= 0 && !amount_is_zero(copy->sum) && batch->owner_id == owner_id;
}

static void add_batch(struct tally *tally, const struct batch_copy *batch)
{
	struct bucket_copy *bucket = batch->bucket;

	if (batch->handoff >= 0)
		tally->handoffs[batch->handoff].sum += batch->sum;
	if (bucket->settled)
		return;
	bucket_book_remote_frees(&bucket->losses, batch->how,
				 bucket->generation == batch->generation, batch->sum);
	bucket->unsent += batch->sum;
	if (bucket->generation == batch->generation)
		bucket->unsent_of_owner += batch->sum;
}

static void add_batches(struct tally *tally, struct bucket_copy *buckets, struct thread **threads)
{
	struct batch_copy batch;

	for (size_t i = 0; i < tally->counts[RECORD_HANDOFF]; i++)
		tally->handoffs[i].sum = amount_load(&tally->handoffs[i].handoff->sum);
	for (size_t i = 0; i < tally->counts[RECORD_THREAD]; i++)
		for (int k = 0; k < THREAD_BATCHES; k++)
			if (copy_batch(tally, buckets, &threads[i]->batches[k], &batch))
				add_batch(tally, &batch);
}

/*
 * A batch that moves from a batch to its bucket between the two looks would be missed, and a sum
 * would seem to fall. So a bucket that changed meanwhile is read again, with its batches.
 */
static void copy_buckets(struct tally *tally, struct bucket_copy *buckets, struct thread **threads)
{
	struct bucket_copy *end = buckets + tally->counts[RECORD_BUCKET];
	bool settled = false;

	for (int look = 0; look < LOOKS && !settled; look++) {
		for (struct bucket_copy *copy = buckets; copy < end; copy++) {
			if (!copy->settled) {
				copy->unsent = copy->unsent_of_owner = NOTHING;
				copy_bucket(tally, copy);
			}
		}
		add_batches(tally, buckets, threads);
		finish_loads();
		settled = true;
		for (struct bucket_copy *copy = buckets; copy < end; copy++) {
			copy->settled |= copy->bucket->sequence == copy->sequence;
			settled &= copy->settled;
		}
	}
}

/* What a bucket contributes to the rows of a scope. */
static struct sums shared_sums(const struct bucket_copy *copy, enum scope scope, bool global_event)
{
	amount orphaned = amount_load(&copy->losses.orphaned);
	amount freed = amount_load(&copy->losses.orphans_freed);
	amount claimed_away = amount_load(&copy->losses.orphans_claimed);
	struct sums sums = { .alloc = copy->alloc,
			     .by_others = amount_load(&copy->losses.by_others),
			     .unsent = scope > SCOPE_POOL ? copy->unsent_of_owner : copy->unsent,
			     .lifetime_alloc = copy->alloc };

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
	for (enum scope scope = 0; scope < (copy->bucket->is_common ? SCOPE_ACCOUNT : SCOPES);
	     scope++) {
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

static void add_to_owner(struct tally *tally, const struct bucket_copy *copy,
			 struct thread_event **thread_events)
{
	if (copy->thread_event < 0 || copy->thread < 0 || !tally->threads[copy->thread].meter)
		return;
	struct meter_tally *total = &tally->threads[copy->thread],
			   *thread_event = &tally->thread_events[copy->thread_event];
	struct sums sums = shared_sums(copy, SCOPE_ACCOUNT, false);

	sums.alloc -= amount_load(&copy->losses.past_balanced);
	sums.free -= amount_load(&copy->losses.past_balanced);
	sums.by_others -= amount_load(&copy->losses.past_by_others);
	add_sums(&total->sums, &sums);
	add_sums(&thread_event->sums, &sums);
	thread_event->meter = &thread_events[copy->thread_event]->meter;
	thread_event->total = total;
	thread_event->thread = total->thread;
	thread_event->thread_id = total->thread_id;
	thread_event->event = copy->event;
}

/* An owner that has not noticed a reset yet has been idle since, or as good as. */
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

	for (enum scope scope = 0; route && scope < SCOPES; scope++) {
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
		const struct record *row = &tally->rows[i].row->record;
		long name = tally_index(tally, row->key[ROW_SUBJECT], RECORD_NAME);

		if (name >= 0 && !row->key[ROW_EVENT])
			tally->rows[i].threads_live = by_name[name];
	}
	return true;
}

static struct bucket_copy *lay_out(struct tally *tally, void **records[], struct arena *arena)
{
	const size_t *counts = tally->counts;
	struct bucket_copy *buckets = arena_array(arena, counts[RECORD_BUCKET], sizeof(*buckets));

	tally->rows = arena_array(arena, counts[RECORD_ROW], sizeof(*tally->rows));
	tally->threads = arena_array(arena, counts[RECORD_THREAD], sizeof(*tally->threads));
	tally->thread_events =
		arena_array(arena, counts[RECORD_THREAD_EVENT], sizeof(*tally->thread_events));
	tally->handoffs = arena_array(arena, counts[RECORD_HANDOFF], sizeof(*tally->handoffs));
	if (arena->failed)
		return NULL;
	for (size_t i = 0; i < counts[RECORD_BUCKET]; i++)
		buckets[i].bucket = records[RECORD_BUCKET][i];
	for (size_t i = 0; i < counts[RECORD_ROW]; i++) {
		tally->rows[i].row = records[RECORD_ROW][i];
		tally->rows[i].earlier_capacity = amount_load(&tally->rows[i].row->alloc_capacity);
	}
	for (size_t i = 0; i < counts[RECORD_HANDOFF]; i++)
		tally->handoffs[i].handoff = records[RECORD_HANDOFF][i];
	for (size_t i = 0; i < counts[RECORD_THREAD]; i++) {
		struct meter_tally *own = &tally->threads[i];

		own->total = own;
		own->thread = records[RECORD_THREAD][i];
		own->thread_id = own->thread->id;
		own->meter = own->thread_id ? &own->thread->total : NULL;
	}
	return buckets;
}

const char *tally_ledger(struct tally *tally, const struct ledger_view *view, struct arena *arena)
{
	void **records[RECORD_KINDS];

	*tally = (struct tally){ .view = view };
	/*
	 * A record names only records of later kinds that exist already, so those are listed too.
	 */
	for (enum record_kind kind = RECORD_BUCKET; kind < RECORD_KINDS; kind++)
		if (!(records[kind] = list_records(tally, kind, arena)))
			return arena->failed ? NO_MEMORY : DAMAGED_LEDGER;
	struct bucket_copy *buckets = lay_out(tally, records, arena);
	size_t thread_count = tally->counts[RECORD_THREAD],
	       thread_event_count = tally->counts[RECORD_THREAD_EVENT];

	if (!buckets)
		return NO_MEMORY;
	copy_buckets(tally, buckets, (struct thread **)records[RECORD_THREAD]);
	drop_exited(tally->threads, thread_count);
	for (size_t i = 0; i < tally->counts[RECORD_BUCKET]; i++) {
		if (!add_to_shared_rows(tally, &buckets[i]))
			return DAMAGED_LEDGER;
		add_to_owner(tally, &buckets[i],
			     (struct thread_event **)records[RECORD_THREAD_EVENT]);
	}
	for (size_t i = 0; i < thread_count; i++)
		collect_marks(tally, &tally->threads[i]);
	for (size_t i = 0; i < thread_event_count; i++)
		collect_marks(tally, &tally->thread_events[i]);
	finish_loads();
	drop_exited(tally->threads, thread_count);
	drop_exited(tally->thread_events, thread_event_count);
	return count_live_threads(tally, arena) ? NULL : NO_MEMORY;
}
