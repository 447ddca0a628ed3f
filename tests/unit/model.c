/* The ledger against the model, for every row of every table. */
#include "common/model.h"
#include "count/peak.h"
#include "count/thread.h"
#include "ledger/registry.h"
#include "unit/bare.h"

enum { SEEDS = 6, STEPS = 2500 };

static struct ledger *ledger;
static struct bare_thread threads[MODEL_THREADS];

static void change_thread(struct step *step, struct bare_thread *thread)
{
	if (step->action == DO_START) {
		*thread = bare_start(model_pools[step->pool]);
		step->thread_id = bare_record(thread)->id;
	}
	if (step->action == DO_POOL)
		thread_name_pool(ledger, bare_record(thread),
				 registry_name(ledger, NAME_POOL, model_pools[step->pool]));
	else
		thread_choose_account(bare_record(thread),
				      registry_account(ledger, model_users[step->account],
						       model_hosts[step->account]));
}

static void perform(struct step *step)
{
	struct bare_thread *thread = &threads[step->thread];
	ref event =
		registry_event(ledger, model_events[step->event], step->event == MODEL_EVENTS - 1);

	if (step->action == DO_ALLOC)
		step->handle = bare_alloc(thread, event, step->bytes);
	else if (step->action == DO_FREE)
		bare_free(thread, step->handle, step->old_bytes);
	else if (step->action == DO_REALLOC)
		step->handle = count_realloc(bare_enter(thread), event, step->bytes, step->handle,
					     step->old_bytes);
	else if (step->action == DO_UNCLAIM)
		step->handle = count_unclaim(bare_enter(thread), step->handle, step->old_bytes);
	else if (step->action == DO_CLAIM)
		step->handle = count_claim(bare_enter(thread), step->handle, step->old_bytes);
	else if (step->action == DO_RESET)
		bare_reset();
	else if (step->action == DO_EXIT)
		bare_exit(thread);
	else
		change_thread(step, thread);
}

static void walk(int64_t precision_bytes, int thread_count)
{
	struct driver driver = { perform, bare_snapshot, precision_bytes, thread_count, 0, false };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		ledger = bare_ledger(precision_bytes);
		model_walk(&driver, seed + (uint64_t)precision_bytes, STEPS);
	}
}

static void precision_0_is_exact(void **state)
{
	walk(0, MODEL_THREADS);
}

static void a_lone_thread_is_exact_at_any_precision(void **state)
{
	walk(100, 1);
	walk(64 << 10, 1);
}

static void marks_keep_their_error_when_the_slack_is_smaller_than_a_block(void **state)
{
	walk(100, MODEL_THREADS);
}

static void marks_keep_their_error_when_the_slack_is_a_few_blocks(void **state)
{
	walk(1024, 2);
	walk(1024, MODEL_THREADS);
}

static void marks_keep_their_error_at_the_default_precision(void **state)
{
	walk(64 << 10, MODEL_THREADS);
}

static void a_shared_level_makes_the_peak_exact_at_the_default_precision(void **state)
{
	struct driver driver = { perform, bare_snapshot, 64 << 10, MODEL_THREADS, 0, true };

	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		ledger = bare_ledger(driver.precision_bytes);
		peak_share_level(ledger);
		model_walk(&driver, seed, STEPS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(precision_0_is_exact),
		cmocka_unit_test(a_lone_thread_is_exact_at_any_precision),
		cmocka_unit_test(marks_keep_their_error_when_the_slack_is_smaller_than_a_block),
		cmocka_unit_test(marks_keep_their_error_when_the_slack_is_a_few_blocks),
		cmocka_unit_test(marks_keep_their_error_at_the_default_precision),
		cmocka_unit_test(a_shared_level_makes_the_peak_exact_at_the_default_precision),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
