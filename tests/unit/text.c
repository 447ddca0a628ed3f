/* The text summary fits one screen, whatever it has to show. */
#include <string.h>

#include "base/os.h"
#include "ledger/note.h"
#include "ledger/registry.h"
#include "report/stacks.h"
#include "report/text.h"
#include "unit/bare.h"

static struct snapshot snapshot;

static const char *render(bool all_rows)
{
	struct writer out = writer_growing(&snapshot.arena);

	text_write_summary(&out, &snapshot, (struct text_style){ .all_rows = all_rows });
	return out.text;
}

static const char *summary(bool all_rows)
{
	bare_snapshot(&snapshot);
	return render(all_rows);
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
	assert_non_null(strstr(text, "not shown 47 pools, "));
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

static void assert_has(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("no \"%s\" in\n%s", part, text);
}

static void idle_threads_have_rows_only_among_all_rows(void **state)
{
	crowd(1);
	bare_start("sleeper");
	assert_null(strstr(summary(false), "sleeper"));
	assert_null(strstr(summary(false), "not shown"));
	assert_has(summary(true), "sleeper");
}

enum { STACKS = 40, MIB = 1 << 20 };

static struct stack_row stacks[STACKS];
static struct frame *frames[STACKS][5];
static struct module_row modules[] = { { .module = "/lib/libc.so.6" },
				       { .module = "/opt/server" } };

/* Stack i has the id i + 1, holds i MiB, and held STACKS - i MiB at the peak. */
static struct summary_row *snapshot_with_stacks(int pools)
{
	crowd(pools);
	bare_snapshot(&snapshot);
	for (int i = 0; i < STACKS; i++) {
		frames[i][0] = frame_intern(
			&snapshot, (struct frame){ .module = &modules[0], .offset = 0x10 });
		frames[i][1] = frame_intern(&snapshot, (struct frame){ .module = &modules[1],
								       .offset = 0xbeef - 38 + i });
		stacks[i] = (struct stack_row){
			.stack = { .id = i + 1, .pool = "worker", .frames = frames[i], .depth = 2 },
			.current_bytes = (int64_t)i * MIB,
			.current_bytes_error = (int64_t)i * MIB / 10,
			.bytes_at_peak = (int64_t)(STACKS - i) * MIB,
			.samples = 400,
			.complete = 1,
		};
	}
	snapshot.tables[TABLE_STACKS] = (struct table){ stacks, STACKS };
	snapshot.tables[TABLE_MODULES] = (struct table){ modules, ARRAY_LENGTH(modules) };
	snapshot.ledger_version = 2;
	return snapshot.tables[TABLE_GLOBAL].rows;
}

static void name_stack(int index, const char *function, const char *file, const char *pool)
{
	frames[index][1]->function = function;
	frames[index][1]->file = file;
	frames[index][1]->line = 88;
	stacks[index].stack.charged = NULL;
	stacks[index].stack.pool = pool;
}

static void the_largest_stacks_have_a_name_or_else_an_address(void **state)
{
	snapshot_with_stacks(1);
	name_stack(STACKS - 1, "session_open", "/src/session.c", "login");
	assert_has(
		render(false),
		"\n  session_open session.c:88                              login    39.0 MiB   10%"
		"\n  server+0xbeef                                          worker   38.0 MiB   10%\n");
	assert_has(render(false), "not shown 34 stacks");
	assert_null(strstr(render(false), "AT PEAK"));
	assert_has(render(true), "worker   1.00 MiB");
	assert_null(strstr(render(true), "worker        0 B"));
}

static void stacks_that_explain_little_of_the_heap_say_so(void **state)
{
	struct summary_row *total = snapshot_with_stacks(1);

	assert_null(strstr(render(false), "no sample"));
	total->current_bytes *= 2;
	assert_has(render(false), "STACK (most bytes have no sample)");
}

static void long_names_lose_their_start_but_not_the_line(void **state)
{
	char name[3000];

	writer_print(name, sizeof(name), "%02500d\033[2J::insert", 0);
	for (int pools = 0; pools < 12; pools++) {
		snapshot_with_stacks(pools)->high_bytes = INT64_MAX;
		name_stack(STACKS - 1, name + 2400, "/src/cache.cc", name);
		name_stack(STACKS - 2, name, name, name);
		assert_fits_a_screen(render(false));
		assert_has(render(false), "00\\x1b[2J::insert cache.cc:88 ");
	}
	assert_has(render(true), "\n  000000");
}

static void after_a_clean_exit_the_stacks_of_the_peak_are_shown(void **state)
{
	snapshot_with_stacks(1)->current_bytes = 0;
	for (int i = 0; i < STACKS; i++)
		stacks[i].current_bytes = 0;
	name_stack(0, "load_all", "load.c", "main");
	assert_has(render(false), "AT PEAK\n  load_all load.c:88 ");
	assert_has(render(false), " ~40.0 MiB\n");
	assert_null(strstr(render(false), "ERROR"));
}

static void the_pool_of_unnamed_threads_shows_their_functions(void **state)
{
	static const char *const callers[] = { "serve", "flusher",
					       "std::thread::_State_impl::_M_run" };

	snapshot_with_stacks(1);
	for (size_t i = 0; i < snapshot.tables[TABLE_POOL].count; i++)
		((struct summary_row *)snapshot.tables[TABLE_POOL].rows)[i].pool = "std::thread";
	for (size_t i = 0; i < ARRAY_LENGTH(callers); i++)
		frames[STACKS - 1][stacks[STACKS - 1].stack.depth++] =
			frame_intern(&snapshot, (struct frame){ .module = &modules[1],
								.offset = i,
								.function = callers[i] });
	name_stack(STACKS - 1, "grow", NULL, "std::thread");
	assert_has(render(false), "  grow < serve ");
	assert_has(render(false), " std::thread flusher ");
	assert_has(render(false), "\n    threads run flusher\n");
	assert_fits_a_screen(render(false));
	stacks[STACKS - 1].complete = 0;
	assert_null(strstr(render(false), "flusher"));
}

static void a_reading_of_moving_memory_shows_its_error(void **state)
{
	struct summary_row *total = snapshot_with_stacks(1);

	assert_null(strstr(render(false), "give or take"));
	total->current_bytes_error = MIB;
	assert_has(render(false), "\nlive      1.00 GiB (give or take 1.00 MiB");
}

static void an_old_ledger_says_why_it_has_no_stacks(void **state)
{
	snapshot_with_stacks(1);
	snapshot.tables[TABLE_STACKS].count = 0;
	assert_null(strstr(render(false), "older library"));
	snapshot.ledger_version = 1;
	assert_has(render(false), "\nstacks    none: the process ran under an older library");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_number_of_rows_fits_80_columns_and_23_lines),
		cmocka_unit_test(the_largest_come_first_and_the_cut_is_named),
		cmocka_unit_test(the_row_that_made_the_peak_is_shown_though_it_is_empty),
		cmocka_unit_test(handoffs_that_a_reset_has_emptied_are_not_listed),
		cmocka_unit_test(idle_threads_have_rows_only_among_all_rows),
		cmocka_unit_test(the_largest_stacks_have_a_name_or_else_an_address),
		cmocka_unit_test(stacks_that_explain_little_of_the_heap_say_so),
		cmocka_unit_test(long_names_lose_their_start_but_not_the_line),
		cmocka_unit_test(after_a_clean_exit_the_stacks_of_the_peak_are_shown),
		cmocka_unit_test(the_pool_of_unnamed_threads_shows_their_functions),
		cmocka_unit_test(a_reading_of_moving_memory_shows_its_error),
		cmocka_unit_test(an_old_ledger_says_why_it_has_no_stacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
