/* The whole library against the model: real threads, real blocks, and the API. */
#include <stdlib.h>
#include <string.h>

#include "preload/crew.h"

/* The model cannot know libc's own blocks, so it is the sums that vouch for the shared level. */
static void take_snapshot(struct snapshot *snapshot)
{
	const struct extension *extension = view_extension(crew_ledger());
	const char *precision = getenv("HEAPLEDGER_PRECISION");
	bool wants_peak = precision && !strcmp(precision, "peak");

	crew_snapshot(snapshot);
	assert_int_equal(extension->has_shared_level, wants_peak);
	if (wants_peak)
		assert_int_equal(extension->shared_level_bytes,
				 snapshot_global(snapshot)->current_bytes);
}

static void walk(uint64_t seed)
{
	struct driver driver = {
		crew_perform, take_snapshot, crew_precision_bytes(), MODEL_THREADS, 1, false
	};

	model_walk(&driver, seed, 4000);
}

static void every_row_is_right_among_many_exits_and_changes(void)
{
	walk(3);
}

static void every_row_is_right_among_some(void)
{
	walk(4);
}

static void every_row_is_right_among_few(void)
{
	walk(5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		isolated_test(every_row_is_right_among_many_exits_and_changes),
		isolated_test(every_row_is_right_among_some),
		isolated_test(every_row_is_right_among_few),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
