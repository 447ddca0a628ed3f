/* The first step of reading a ledger: adds its buckets and batches up into each row's sums. */
#pragma once

#include "base/arena.h"
#include "count/capacity.h"
#include "ledger/view.h"

/* A row's sums since the process began. No reset is applied. */
struct sums {
	amount alloc;
	amount free;
	amount by_others; /* the part of `free` that other threads did */
	amount unsent;	  /* the part of that which still waits in batches */
	amount orphans;
	amount lifetime_alloc; /* without the moves that claims and exits make */
	int64_t variance;      /* as in struct bucket */
};

struct row_tally {
	struct row *row;	 /* NULL if its scope is left out */
	amount earlier_capacity; /* its alloc_capacity, from before the sums were read */
	struct sums sums;
	struct collected_marks open; /* of the meters that feed the row now */
	int64_t largest_gain_bytes;  /* of any one of them */
	int64_t threads_live;
	amount inherited; /* see report/inherited.h */
};

/* A thread's total, or its row for one event. */
struct meter_tally {
	struct meter *meter;	   /* NULL if the record is spare */
	struct meter_tally *total; /* the thread's; itself for a total */
	struct thread *thread;
	int64_t thread_id;
	ref event;
	struct sums sums;
	bool has_baseline; /* the meter's reset_ fields are about this thread */
	struct interval interval;
	amount high, low; /* over all its intervals since the last reset */
};

struct handoff_tally {
	struct handoff *handoff;
	amount sum;
};

/* Each array is indexed by its records' serial. */
struct tally {
	const struct ledger_view *view;
	size_t counts[RECORD_KINDS];
	enum scope scope_count; /* the scopes from this one on are left out */
	int64_t moved_bytes;	/* how far the buckets' levels changed while they were being read */
	bool has_moved_much;	/* that is over 1% of the live bytes, or a batch was half sent */
	int64_t clamps;		/* see struct snapshot */
	struct row_tally *rows;
	struct meter_tally *threads;
	struct meter_tally *thread_events;
	struct handoff_tally *handoffs;
};

#define DAMAGED_LEDGER "the ledger is damaged"
#define NO_MEMORY "there is not enough memory to read the ledger"

/* Returns NULL, or what went wrong. */
const char *tally_ledger(struct tally *tally, const struct ledger_view *view, bool with_accounts,
			 struct arena *arena);

/* A record's index, or -1 if it is bad or newer than the tally. */
long tally_index(const struct tally *tally, ref at, enum record_kind kind);

static inline amount sums_current(const struct sums *sums)
{
	return sums->alloc - sums->free;
}
