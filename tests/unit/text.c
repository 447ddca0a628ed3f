/* The text summary fits one screen, whatever it has to show. */
#include <string.h>

#include "ledger/note.h"
#include "ledger/registry.h"
#include "report/text.h"
#include "unit/bare.h"

static struct snapshot snapshot;

static const char *summary(bool all_rows)
{
	bare_snapshot(&snapshot);
	struct writer out = writer_growing(&snapshot.arena);

	text_write_summary(&out, &snapshot, (struct text_style){ .all_rows = all_rows });
	return out.text;
}

static struct ledger *crowd(int count)
{
	struct ledger *ledger = bare_ledger(64 << 10);
	struct bare_thread consumer = bare_start("consumer");
	struct allocator_stats sample = { .time_ns = 1,
					  .allocated = 999 << 20,
					  .active = 999 << 20,
					  .resident = 999 << 20,
					  .live_bytes = 444 << 20,
					  .header_bytes = 111 << 20,
					  .process_resident_bytes = INT64_C(999) << 30,
					  .process_anonymous_bytes = INT64_C(999) << 30 };
	char name[NAME_BYTES];

	for (int i = 0; i < count; i++) {
		writer_print(name, sizeof(name), "%d\033[2J\n%090d", i, 0);
		struct bare_thread thread = bare_start(name);
		ref event = registry_event(ledger, name, false);

		bare_alloc(&thread, event, (uint64_t)(i + 1) << 30);
		bare_free(&consumer, bare_alloc(&thread, event, 100), 100);
	}
	note_set(ledger, NOTE_VARIABLE, "allocator", "jemalloc");
	note_set(ledger, NOTE_PROFILE, "0", "/tmp/jeprof_server.1.0.250101000000");
	note_set_allocator_stats(ledger, &sample);
	return ledger;
}

static void assert_fits_a_screen(const char *text)
{
	int lines = 0;

	for (const char *end; (end = strchr(text, '\n')); text = end + 1, lines++)
		assert_in_range(end - text, 0, 80);
	assert_in_range(lines, 8, 23);
}

static void any_number_of_rows_fits_80_columns_and_23_lines(void **state)
{
	for (int count = 0; count < 12; count++) {
		crowd(count);
		assert_fits_a_screen(summary(false));
		assert_null(strchr(summary(false), '\033'));
	}
}

static void the_largest_come_first_and_the_cut_is_named(void **state)
{
	crowd(50);
	const char *text = summary(false);

	assert_non_null(strstr(text, "\nlive      1.25 TiB in 50 blocks\npeak      1.25 TiB"));
	assert_true(strstr(text, "50.0 GiB") < strstr(text, "49.0 GiB"));
	assert_non_null(strstr(text, "not shown 49 pools, "));
	assert_non_null(strstr(text, "heapledger report 0 --all\n"));
	assert_null(strstr(summary(true), "not shown"));
	assert_non_null(strstr(summary(true), " 1.00 GiB"));
}

static void the_row_that_made_the_peak_is_shown_though_it_is_empty(void **state)
{
	struct ledger *ledger = crowd(50);
	struct bare_thread thread = bare_start("burst");
	uint64_t bytes = UINT64_C(100) << 30;

	bare_free(&thread, bare_alloc(&thread, registry_event(ledger, "spike", false), bytes),
		  bytes);
	assert_non_null(strstr(summary(false), "  burst (1) "));
	assert_non_null(strstr(summary(false), "spike "));
	assert_fits_a_screen(summary(false));
}

static void handoffs_that_a_reset_has_emptied_are_not_listed(void **state)
{
	crowd(1);
	assert_non_null(strstr(summary(true), "HANDOFF"));
	bare_reset();
	assert_null(strstr(summary(true), "HANDOFF"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_number_of_rows_fits_80_columns_and_23_lines),
		cmocka_unit_test(the_largest_come_first_and_the_cut_is_named),
		cmocka_unit_test(the_row_that_made_the_peak_is_shown_though_it_is_empty),
		cmocka_unit_test(handoffs_that_a_reset_has_emptied_are_not_listed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
