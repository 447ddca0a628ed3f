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

/* Applies it to the route's own rows. */
void rows_reserve(struct ledger *ledger, const struct route *route, struct reservation change);

/* Carries a finished interval to the route's own rows. */
void rows_carry(struct ledger *ledger, const struct route *route, struct interval interval);

/* A change that passes no meter, for the route's rows and its total's. */
void rows_step(struct ledger *ledger, const struct route *route, unsigned scopes, amount change);

/*
 * Posts REQUEST_THRESHOLD if the live bytes have surely passed the threshold, given how far the
 * caller is above its own floor. Returns how many more bytes are sure not to pass it.
 */
int64_t rows_watch_threshold(struct ledger *ledger, int64_t surplus_bytes);

/*
 * These two are for a ledger with windows_until_second_thread. The first notes the time of a new
 * peak, given how far the lone thread is below its reservation. The second needs every meter
 * closed.
 */
void rows_note_single_thread_level(struct ledger *ledger, int64_t unused_bytes);
void rows_end_windows(struct ledger *ledger);
