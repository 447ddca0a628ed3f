#include "common/model.h"

#include <string.h>

#include "base/amount.h"

enum { BLOCKS = 300, NOBODY = -1, TOTAL = MODEL_EVENTS, GLOBAL_EVENT = MODEL_EVENTS - 1 };
enum { GLOBAL, POOL, ACCOUNT, USER, HOST, THREAD, KINDS, MOST_SUBJECTS = MODEL_THREADS };

const char *const model_pools[MODEL_POOLS] = { "red", "green", "blue" };
const char *const model_users[MODEL_ACCOUNTS] = { "ann", "ann", "bob", "bob" };
const char *const model_hosts[MODEL_ACCOUNTS] = { "east", "west", "east", "west" };
const char *const model_events[MODEL_EVENTS] = { "memory/a", "memory/b", "memory/c",
						 "memory/shared" };

struct truth {
	amount alloc, free, high, low, by_others, orphans;
};

struct block {
	bool live;
	int owner, pool, account, event;
	uint64_t bytes, handle;
};

static struct model {
	const struct driver *driver;
	struct truth rows[KINDS][MOST_SUBJECTS][MODEL_EVENTS + 1];
	amount handoffs[MODEL_POOLS][MODEL_POOLS];
	int64_t exited[MODEL_POOLS];
	struct block blocks[BLOCKS];
	struct {
		int64_t id; /* 0 if it is not running */
		int pool, account;
	} threads[MODEL_THREADS];
	int started, most_alive;
	bool was_reset;
} model;

/* The block's subject in the rows of a kind, or NOBODY. */
static int subject_of(const struct block *block, int kind)
{
	const int subjects[KINDS] = { 0,
				      block->pool,
				      block->account,
				      block->account / 2 * 2,
				      block->account % 2,
				      block->owner };

	return kind > POOL && block->owner == NOBODY ? NOBODY : subjects[kind];
}

static void change(const struct block *block, int kind, struct truth by)
{
	int subject = subject_of(block, kind);

	for (int i = 0; i < 2 && subject != NOBODY; i++) {
		struct truth *row = &model.rows[kind][subject][i ? TOTAL : block->event];

		row->alloc += by.alloc;
		row->free += by.free;
		row->by_others += by.by_others;
		row->orphans += by.orphans;
		row->high = amount_max(row->high, row->alloc - row->free);
		row->low = amount_min(row->low, row->alloc - row->free);
	}
}

static amount if_orphan(const struct block *block)
{
	return block->owner == NOBODY && block->event != GLOBAL_EVENT ? one_block(block->bytes) :
									NOTHING;
}

static void add_block(struct block *block, const struct step *step)
{
	*block = (struct block){ true,
				 step->event == GLOBAL_EVENT ? NOBODY : step->thread,
				 model.threads[step->thread].pool,
				 model.threads[step->thread].account,
				 step->event,
				 step->bytes,
				 step->handle };
	for (int kind = 0; kind < KINDS; kind++)
		change(block, kind, (struct truth){ .alloc = one_block(block->bytes) });
}

static void free_block(struct block *block, int thread)
{
	amount size = one_block(block->bytes);
	bool foreign = block->owner != thread && block->event != GLOBAL_EVENT;

	for (int kind = 0; kind < KINDS; kind++)
		change(block, kind,
		       (struct truth){ .free = size,
				       .by_others = foreign ? size : NOTHING,
				       .orphans = -if_orphan(block) });
	if (foreign)
		model.handoffs[block->pool][model.threads[thread].pool] += size;
	block->live = false;
}

static void orphan_block(struct block *block)
{
	amount size = one_block(block->bytes);

	if (block->owner == NOBODY)
		return;
	for (int kind = 0; kind < KINDS; kind++)
		change(block, kind,
		       kind > POOL ? (struct truth){ .alloc = -size } :
				     (struct truth){ .orphans = size });
	block->owner = NOBODY;
}

static void claim_block(struct block *block, int thread)
{
	amount size = one_block(block->bytes);

	if (block->owner == thread || block->event == GLOBAL_EVENT)
		return;
	orphan_block(block);
	amount moved = block->pool == model.threads[thread].pool ? NOTHING : size;

	change(block, GLOBAL, (struct truth){ .orphans = -size });
	change(block, POOL, (struct truth){ .alloc = -moved, .orphans = -size });
	block->owner = thread;
	block->pool = model.threads[thread].pool;
	block->account = model.threads[thread].account;
	for (int kind = POOL; kind < KINDS; kind++)
		change(block, kind, (struct truth){ .alloc = kind == POOL ? moved : size });
}

static void start_thread(const struct step *step)
{
	int alive = model.driver->strangers;

	memset(model.rows[THREAD][step->thread], 0, sizeof(model.rows[0][0]));
	model.threads[step->thread].id = step->thread_id;
	model.threads[step->thread].pool = step->pool;
	model.threads[step->thread].account = step->account;
	model.started++;
	for (int i = 0; i < MODEL_THREADS; i++)
		alive += model.threads[i].id != 0;
	if (alive > model.most_alive)
		model.most_alive = alive;
}

static void exit_thread(int thread)
{
	for (struct block *block = model.blocks; block < model.blocks + BLOCKS; block++)
		if (block->live && block->owner == thread)
			orphan_block(block);
	model.exited[model.threads[thread].pool]++;
	model.threads[thread].id = 0;
}

static void reset(void)
{
	struct truth *rows = &model.rows[0][0][0];

	for (struct truth *row = rows; row < rows + sizeof(model.rows) / sizeof(*row); row++) {
		row->alloc -= row->free;
		row->free = row->by_others = NOTHING;
		row->high = row->low = row->alloc;
	}
	memset(model.handoffs, 0, sizeof(model.handoffs));
	model.was_reset = true;
}

static void perform(struct step step, struct block *block)
{
	struct block old = *block;

	step.handle = block->handle;
	step.old_bytes = block->bytes;
	model.driver->perform(&step);
	block->handle = step.handle;
	if (step.action == DO_START)
		start_thread(&step);
	if (step.action == DO_EXIT)
		exit_thread(step.thread);
	if (step.action == DO_POOL)
		model.threads[step.thread].pool = step.pool;
	if (step.action == DO_ACCOUNT)
		model.threads[step.thread].account = step.account;
	if (step.action == DO_ALLOC || step.action == DO_REALLOC)
		add_block(block, &step);
	if (step.action == DO_FREE || step.action == DO_REALLOC)
		free_block(step.action == DO_FREE ? block : &old, step.thread);
	if (step.action == DO_UNCLAIM)
		orphan_block(block);
	if (step.action == DO_CLAIM)
		claim_block(block, step.thread);
	if (step.action == DO_RESET)
		reset();
}

static void assert_amount(int64_t count, int64_t bytes, amount expected)
{
	assert_int_equal(count, expected[COUNT]);
	assert_int_equal(bytes, expected[BYTES]);
}

static void check_marks(const struct summary_row *row, const struct truth *truth, bool just_reset)
{
	bool solo = model.started + model.driver->strangers == 1;
	int64_t limit = solo ? 0 : 3 * model.driver->precision_bytes * model.most_alive;
	amount low = model.was_reset ? truth->low : NOTHING;
	amount leeway = model.was_reset ? (amount){ limit / 64, limit } : NOTHING;

	assert_in_range(row->high_bytes_error, 0, limit);
	assert_in_range(row->high_bytes - truth->high[BYTES], 0, row->high_bytes_error);
	assert_in_range(row->high_count - truth->high[COUNT], 0, limit / 64);
	assert_in_range(row->low_bytes - low[BYTES] + leeway[BYTES], 0, 2 * leeway[BYTES]);
	assert_in_range(row->low_count - low[COUNT] + leeway[COUNT], 0, 2 * leeway[COUNT]);
	if (just_reset) {
		assert_amount(row->high_count, row->high_bytes, truth->alloc);
		assert_amount(row->low_count, row->low_bytes, truth->alloc);
	}
}

static void check_row(const struct snapshot *snapshot, int kind, int subject, int event,
		      bool just_reset)
{
	static const struct summary_row absent;
	const struct truth *truth = &model.rows[kind][subject][event];
	struct summary_row keys = { .thread_id = model.threads[subject].id,
				    .pool = model_pools[subject % MODEL_POOLS],
				    .user = model_users[subject % MODEL_ACCOUNTS],
				    .host = model_hosts[subject % MODEL_ACCOUNTS],
				    .event_name = model_events[event % MODEL_EVENTS] };
	const struct summary_row *row = find_row(snapshot, 2 * kind + (event != TOTAL), keys);

	if (!row)
		row = &absent;
	assert_amount(row->count_alloc, row->bytes_alloc, truth->alloc);
	assert_amount(row->count_free, row->bytes_free, truth->free);
	check_marks(row, truth, just_reset);
	if (kind == GLOBAL && event == TOTAL && model.driver->has_exact_peak)
		assert_int_equal(row->high_bytes_error, 0);
	if (kind <= POOL)
		assert_amount(row->orphan_count, row->orphan_bytes, truth->orphans);
	if (kind == THREAD)
		assert_amount(row->count_free_by_others, row->bytes_free_by_others,
			      truth->by_others);
	if (kind == POOL && event == TOTAL)
		assert_int_equal(row->threads_exited, model.exited[subject]);
}

static bool exists(int kind, int subject)
{
	const bool by_kind[KINDS] = { subject == 0,
				      subject < MODEL_POOLS,
				      subject < MODEL_ACCOUNTS,
				      subject == 0 || subject == 2,
				      subject < 2,
				      model.threads[subject].id != 0 };

	return by_kind[kind];
}

static void check(bool just_reset)
{
	struct snapshot snapshot = { 0 };

	model.driver->snapshot(&snapshot);
	assert_relations_at_rest(&snapshot);
	for (int kind = 0; kind < KINDS; kind++)
		for (int subject = 0; subject < MOST_SUBJECTS; subject++)
			for (int event = 0; exists(kind, subject) && event <= TOTAL; event++)
				if (event != TOTAL || kind != GLOBAL || !model.driver->strangers)
					check_row(&snapshot, kind, subject, event, just_reset);
	for (int i = 0; i < MODEL_POOLS * MODEL_POOLS; i++) {
		int from = i / MODEL_POOLS, to = i % MODEL_POOLS;
		struct handoff_row row =
			find_handoff(&snapshot, model_pools[from], model_pools[to]);

		assert_amount(row.count, row.bytes, model.handoffs[from][to]);
	}
	snapshot_release(&snapshot);
}

/* `calm` spaces out the rare actions, so that slack and batches have time to fill. */
static enum action choose_action(uint64_t *random, const struct block *block, uint32_t calm,
				 bool filling)
{
	static const enum action rare[] = { DO_EXIT,	DO_POOL,  DO_ACCOUNT, DO_ACCOUNT, DO_RESET,
					    DO_UNCLAIM, DO_CLAIM, DO_UNCLAIM, DO_CLAIM };
	uint32_t roll = random_below(random, calm);

	if (roll < ARRAY_LENGTH(rare) && (block->live || rare[roll] < DO_ALLOC))
		return rare[roll] == DO_EXIT && model.driver->threads == 1 ? DO_POOL : rare[roll];
	if (!block->live)
		return DO_ALLOC;
	return random_below(random, 8) < (filling ? 6U : 1U) ? DO_REALLOC : DO_FREE;
}

static void take_step(uint64_t *random, uint32_t calm, bool filling)
{
	struct block *block = &model.blocks[random_below(random, BLOCKS)];
	struct step step = { .thread = (int)random_below(random, (uint32_t)model.driver->threads) };

	for (int tries = 0; !filling && !block->live && tries < 6; tries++)
		block = &model.blocks[random_below(random, BLOCKS)];
	if (block->live && block->owner != NOBODY && random_below(random, 2))
		step.thread = block->owner;
	step.pool = (int)random_below(random, MODEL_POOLS);
	step.account = (int)random_below(random, MODEL_ACCOUNTS);
	step.event =
		random_below(random, 20) ? (int)random_below(random, GLOBAL_EVENT) : GLOBAL_EVENT;
	step.bytes = random_below(random, random_below(random, 30) ? 300 : 20000);
	step.action = model.threads[step.thread].id ? choose_action(random, block, calm, filling) :
						      DO_START;
	step.bytes += step.action == DO_REALLOC;
	perform(step, block);
	check(step.action == DO_RESET);
}

void model_walk(const struct driver *driver, uint64_t seed, int steps)
{
	static const uint32_t calms[] = { 40, 400, 4000 };
	uint64_t random = seed;

	model = (struct model){ .driver = driver };
	for (int i = 0; i < steps; i++)
		take_step(&random, calms[seed % ARRAY_LENGTH(calms)], i / 500 % 2 == 0);
	if (!model.threads[0].id)
		perform((struct step){ .action = DO_START }, model.blocks);
	for (struct block *block = model.blocks; block < model.blocks + BLOCKS; block++)
		if (block->live)
			perform((struct step){ .action = DO_FREE }, block);
	for (int thread = 0; thread < MODEL_THREADS; thread++)
		if (model.threads[thread].id)
			perform((struct step){ .action = DO_EXIT, .thread = thread }, model.blocks);
	check(false);
}
