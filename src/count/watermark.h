/* Moves the watermarks of shared rows. Any thread may call; no lock is taken. */
#pragma once

#include "count/capacity.h"
#include "ledger/records.h"

/* Sets of scopes. */
enum {
	IN_GLOBAL = 1 << SCOPE_GLOBAL,
	IN_POOL = 1 << SCOPE_POOL,
	IN_ACCOUNTS = 1 << SCOPE_ACCOUNT | 1 << SCOPE_USER | 1 << SCOPE_HOST,
	IN_ALL = IN_GLOBAL | IN_POOL | IN_ACCOUNTS,
};

/* A change to one meter's reservation. */
struct reservation {
	amount shift;	       /* of the ceiling */
	amount widen;	       /* of the distance from floor to ceiling */
	int64_t surplus_bytes; /* from the new floor to the meter's level */
};

/* Applies the change to the route's rows, but not to those of its total. */
void rows_reserve(struct ledger *ledger, const struct route *route, struct reservation change);

/* Carries a finished interval to the route's own rows. */
void rows_carry(struct ledger *ledger, const struct route *route, struct interval interval);

/* Applies a change that bypasses the meters to the route's rows and to those of its total. */
void rows_step(struct ledger *ledger, const struct route *route, unsigned scopes, amount change);

/*
 * Posts REQUEST_THRESHOLD if the live bytes have surely passed the threshold, given how far the
 * caller is above its own floor. Returns how many more bytes are sure not to pass it.
 */
int64_t rows_watch_threshold(struct ledger *ledger, int64_t surplus_bytes);

/* Switches to precision 0. Every meter must be closed. */
void rows_end_windows(struct ledger *ledger);
