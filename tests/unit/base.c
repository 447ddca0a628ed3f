/* Options, text made without the heap, and the lock. */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/human.h"
#include "base/lock.h"
#include "base/options.h"
#include "base/os.h"
#include "base/parse.h"
#include "base/proc_stat.h"
#include "base/text_table.h"
#include "common/testing.h"

static char text[2048];

static struct writer *fresh(void)
{
	static struct writer out;

	out = writer_fixed(text, sizeof(text));
	return &out;
}

static struct options options_with(const char *entry)
{
	struct options options;

	options_init(&options, NULL);
	assert_true(options_set_entry(&options, entry, fresh()));
	return options;
}

static void sizes_take_units_fractions_case_and_spaces(void **state)
{
	static const struct {
		const char *text;
		int64_t bytes;
	} good[] = { { "0", 0 },	 { "65536", 65536 },	    { "64k", 65536 },
		     { "64KiB", 65536 }, { " 64 kb ", 65536 },	    { "1.5G", 3 << 29 },
		     { "12B", 12 },	 { "2t", INT64_C(2) << 40 } };
	static const char *const bad[] = { "",	   "k",	  "-1",	      "1.5",
					   "1,5G", "6x4", "9999999T", "99999999999999999999" };
	int64_t bytes;

	for (size_t i = 0; i < ARRAY_LENGTH(good); i++) {
		assert_true(parse_size(good[i].text, &bytes));
		assert_int_equal(bytes, good[i].bytes);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
		assert_false(parse_size(bad[i], &bytes));
}

static void signals_go_by_name_or_number(void **state)
{
	assert_int_equal(options_with("HEAPLEDGER_SIGNAL=USR1").signal, SIGUSR1);
	assert_int_equal(options_with("HEAPLEDGER_SIGNAL= sigusr1\r").signal, SIGUSR1);
	assert_int_equal(options_with("HEAPLEDGER_SIGNAL=10").signal, 10);
	assert_int_equal(options_with("HEAPLEDGER_SIGNAL=RTMIN+3").signal, SIGRTMIN + 3);
	assert_int_equal(options_with("HEAPLEDGER_SIGNAL=SIGRTMAX-1").signal, SIGRTMAX - 1);
	assert_int_equal(options_with("HEAPLEDGER_SIGNAL=None").signal, 0);
	assert_int_equal(options_with("HEAPLEDGER_SIGNAL=").signal, SIGUSR2);
}

static void a_bad_entry_is_named_and_changes_nothing(void **state)
{
	static const char *const bad[] = {
		"HEAPLEDGER_SIGNAL=KILL",     "HEAPLEDGER_SIGNAL=SEGV",	 "HEAPLEDGER_SIGNAL=32",
		"HEAPLEDGER_SIGNAL=RTMIN+99", "HEAPLEDGER_PRECISION=2G", "HEAPLEDGER_FORMAT=xml",
		"HEAPLEDGER_OUTPUT=/a%z",     "HEAPLEDGER_OUTPUT=/a%",	 "HEAPLEDGER_DUMP_ABOVE=0",
		"HEAPLEDGER_PRECISON=0",
	};
	static struct options options, defaults;

	options_init(&defaults, NULL);
	for (size_t i = 0; i < ARRAY_LENGTH(bad); i++) {
		options_init(&options, NULL);
		assert_false(options_set_entry(&options, bad[i], fresh()));
		assert_memory_equal(text, bad[i], strcspn(bad[i], "="));
		assert_memory_equal(&options, &defaults, sizeof(options));
	}
}

static void the_format_follows_the_path_unless_it_is_given(void **state)
{
	struct options options = options_with("HEAPLEDGER_OUTPUT=/a/b.JSON");

	assert_true(options_want_json(&options));
	assert_true(options_set_entry(&options, "HEAPLEDGER_FORMAT=Text", fresh()));
	assert_false(options_want_json(&options));
}

static void a_relative_path_is_fixed_and_its_fields_are_filled(void **state)
{
	assert_int_equal(chdir("/dev"), 0);
	struct options options = options_with("HEAPLEDGER_OUTPUT=%e.%p.100%%");

	assert_int_equal(chdir("/"), 0);
	options_expand_output(&options, 7, "redis", fresh());
	assert_string_equal(text, "/dev/redis.7.100%");
}

static void numbers_read_well_at_every_boundary(void **state)
{
	assert_string_equal(human_bytes(1023).text, "1023 B");
	assert_string_equal(human_bytes(1536).text, "1.50 KiB");
	assert_string_equal(human_bytes(10239).text, "10.0 KiB");
	assert_string_equal(human_bytes((1 << 20) - 1).text, "1.00 MiB");
	assert_string_equal(human_bytes(-(INT64_C(640) << 30)).text, "-640 GiB");
	assert_string_equal(human_bytes(INT64_MIN).text, "-8.00 EiB");
	assert_string_equal(human_count(1002003).text, "1,002,003");
	assert_string_equal(human_count(12345678).text, "12.3 M");
	assert_string_equal(human_time(INT64_C(1709251199123000000)).text,
			    "2024-02-29T23:59:59.123Z");
	assert_string_equal(human_file_time(INT64_C(1735689600000000000)).text, "250101000000");
}

static void a_writer_formats_and_says_when_it_cut(void **state)
{
	char small[4];

	writer_format(fresh(), "%-3s|%3d|%02x|%*s|%ld|%zu|%c%%", "a", -5, 10U, 2, "b", INT64_MIN,
		      (size_t)7, 'z');
	assert_string_equal(text, "a  | -5|0a| b|-9223372036854775808|7|z%");
	assert_false(writer_print(small, sizeof(small), "%s", "four"));
	assert_string_equal(small, "fou");
}

static void any_bytes_stay_text(void **state)
{
	const char *name = "\xc3\xa9\"\\\n\033[2J\xff\xc0\xaf\xed\xa0\x80\xe2\x82";

	escape_json(fresh(), name);
	assert_string_equal(
		text,
		"\"\xc3\xa9\\\"\\\\\\u000a\\u001b[2J\\\\xff\\\\xc0\\\\xaf\\\\xed\\\\xa0\\\\x80\\\\xe2\\\\x82\"");
	escape_terminal(fresh(), "a\033\xc2\x9b\xff");
	assert_string_equal(text, "a\\x1b\\xc2\\x9b\\xff");
	escape_column(fresh(), "\xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e", 4);
	assert_string_equal(text, "\xe6\x97\xa5~ ");
}

static void do_nothing(int number)
{
}

static void signals_do_not_prolong_a_wait_for_a_lock(void **state)
{
	const struct timeval often = { .tv_usec = 200 };
	struct lock held = { true };

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ often, often }, NULL);
	assert_false(lock_take_within(&held, NS_PER_SECOND / 20));
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	lock_release(&held);
	assert_true(lock_take_within(&held, 0));
}

static const char *table_in(int line_width, bool wraps)
{
	static const char *const cells[] = { "parse\nheader a.c:7", "1", "22", "x", "333", "" };
	struct arena arena = { 0 };
	struct text_column columns[] = { { .title = "LINE", .fit = FIT_CODE },
					 { .title = "N" },
					 { .title = "EXTRA", .drop_rank = 1 } };
	struct text_table table = { .arena = &arena,
				    .columns = columns,
				    .column_count = ARRAY_LENGTH(columns),
				    .line_width = line_width,
				    .indent = 2,
				    .wraps = wraps };

	for (size_t i = 0; i < ARRAY_LENGTH(cells); i++)
		text_table_add(&table, cells[i]);
	text_table_write(fresh(), &table);
	arena_release(&arena);
	return text;
}

static void a_narrow_table_loses_columns_and_then_the_start_of_its_code(void **state)
{
	assert_string_equal(table_in(0, false), "LINE                      N EXTRA\n"
						"  parse\\x0aheader a.c:7   1    22\n"
						"  x                     333\n");
	assert_string_equal(table_in(14, false), "LINE         N\n"
						 "  ~r a.c:7   1\n"
						 "  x        333\n");
	assert_string_equal(table_in(14, true), "LINE         N\n"
						"  parse\\x0aheader a.c:7\n"
						"             1\n"
						"  x        333\n");
}

static void a_process_is_read_whatever_its_name_holds(void **state)
{
	struct proc_stat stat;

	prctl(PR_SET_NAME, "a) Z 7 (b");
	assert_true(proc_stat_read(0, &stat));
	assert_string_equal(stat.command, "a) Z 7 (b");
	assert_false(stat.is_zombie);
	assert_int_equal(stat.pid, getpid());
	assert_int_equal(stat.parent_pid, getppid());
	assert_int_equal(stat.thread_count, 1);
	assert_in_range(os_clock_ns(CLOCK_BOOTTIME) - stat.start_boot_ns, 0, 600 * NS_PER_SECOND);
	assert_false(proc_stat_read(INT32_MAX, &stat));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_take_units_fractions_case_and_spaces),
		cmocka_unit_test(signals_go_by_name_or_number),
		cmocka_unit_test(a_bad_entry_is_named_and_changes_nothing),
		cmocka_unit_test(the_format_follows_the_path_unless_it_is_given),
		cmocka_unit_test(a_relative_path_is_fixed_and_its_fields_are_filled),
		cmocka_unit_test(numbers_read_well_at_every_boundary),
		cmocka_unit_test(a_writer_formats_and_says_when_it_cut),
		cmocka_unit_test(any_bytes_stay_text),
		cmocka_unit_test(a_narrow_table_loses_columns_and_then_the_start_of_its_code),
		cmocka_unit_test(a_process_is_read_whatever_its_name_holds),
		cmocka_unit_test(signals_do_not_prolong_a_wait_for_a_lock),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
