/* A request that arrives while the program is serving another. It needs glibc's allocator. */
#include <malloc.h>
#include <stdlib.h>

#include "ledger/request.h"
#include "preload/crew.h"

static int readings, requests_to_make;

/* The library calls this in place of libc's, in the middle of reading the allocator's figures. */
struct mallinfo2 mallinfo2(void)
{
	readings++;
	if (requests_to_make-- > 0)
		request_post(crew_ledger(), REQUEST_ALLOCATOR_STATS);
	return (struct mallinfo2){ 0 };
}

static void a_request_is_not_answered_by_a_reading_that_began_before_it(void **state)
{
	request_post(crew_ledger(), REQUEST_ALLOCATOR_STATS);
	requests_to_make = 1;
	void *block = malloc(10);

	assert_int_equal(readings, 1);
	assert_true(request_is_pending(crew_ledger(), REQUEST_ALLOCATOR_STATS));
	free(block);
	assert_int_equal(readings, 2);
	assert_false(request_is_pending(crew_ledger(), REQUEST_ALLOCATOR_STATS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_request_is_not_answered_by_a_reading_that_began_before_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
