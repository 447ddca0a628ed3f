/* Real threads that act one at a time, and a view of this process's own ledger. */
#pragma once

#include "common/model.h"
#include "ledger/view.h"

/* Fails unless the library is preloaded and has a ledger file. Reading it uses no heap. */
const struct ledger_view *crew_ledger(void);
void crew_snapshot(struct snapshot *snapshot);
int64_t crew_precision_bytes(void);
size_t crew_ledger_bytes(void);

/* Has the step's thread do it, through malloc and heapledger.h. */
void crew_perform(struct step *step);

/* Runs a test in a forked child, whose ledger starts at zero. */
void crew_run_isolated(void **test);
#define isolated_test(test)                                                                    \
	{                                                                                      \
		.name = #test, .test_func = crew_run_isolated, .initial_state = (void *)(test) \
	}
