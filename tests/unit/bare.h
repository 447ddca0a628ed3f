/* Drives a ledger as the preload library does, fast paths first, but with no allocator. */
#pragma once

#include "common/testing.h"
#include "count/fast_path.h"
#include "store/store.h"

struct bare_thread {
	struct actor actor;
	ref event; /* of `active` and `owner_id`; 0 if they are not valid */
	struct active_bucket active;
	struct fast_path fast_path;
	bool has_fast_path;
	owner_id_t owner_id;
};

/* A new ledger in private memory, which replaces the last. */
struct ledger *bare_ledger(int64_t precision_bytes);
void bare_snapshot(struct snapshot *snapshot);
void bare_reset(void);

struct bare_thread bare_start(const char *pool);
struct thread *bare_record(const struct bare_thread *thread);

/* Catches up with resets and new names, as a slow path must. */
struct actor bare_enter(struct bare_thread *thread);

owner_id_t bare_alloc(struct bare_thread *thread, ref event, uint64_t bytes);
void bare_free(struct bare_thread *thread, owner_id_t owner_id, uint64_t bytes);
void bare_exit(struct bare_thread *thread);
