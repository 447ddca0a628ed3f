/*
 * A TARGET: a pid or a program's name (running or dead), a ledger file or a JSON dump. Nothing in
 * it is trusted. A function that returns false or NULL has told the user why, unless it says
 * otherwise. FILE@N is one snapshot of a dump. Only one thread at a time may use targets.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "report/snapshot.h"

struct located;
struct target;

enum target_access { TARGET_READ, TARGET_WRITE };

bool target_is_pid(const char *name);

/* A file of that name comes first, unless it is a directory or the program itself. */
bool target_is_program_name(const char *name);

/* TARGET_WRITE needs a running process's ledger. */
struct target *target_open(const char *name, enum target_access access);

/* Opens a running process's ledger, or returns NULL silently. Use it to poll a new process. */
struct target *target_try_pid(int64_t pid);

void target_close(struct target *target);

/*
 * Calls `visit` with each ledger that the user may read, and closes it afterwards. If
 * HEAPLEDGER_DIR names a directory, only with those that are there. Returns how many running
 * processes' ledgers it had to pass over, for a bad header or a later version.
 */
int64_t target_each_ledger(void (*visit)(struct target *target, void *context), void *context);

/*
 * As this command sees it, which differs from the snapshot's in another pid namespace. For a dump,
 * that of the snapshot last read.
 */
int64_t target_pid(const struct target *target);

/* Of the file. */
const char *target_path(const struct target *target);
uid_t target_owner(const struct target *target);

/* NULL for a dump. Pointers into the ledger last only until the next read or request. */
const struct ledger_view *target_view(const struct target *target);

/* True after TARGET_WRITE, or once a request has been posted. */
bool target_is_writable(const struct target *target);

/* False for a dump, and for a ledger whose process has exited, died or called exec. */
bool target_is_alive(const struct target *target);

/* Whether target_pid is our number for a running process that counts into this ledger. */
bool target_pid_is_visible(const struct target *target);

/* For a ledger whose pid was visible and that is no longer alive: whether the process lives. */
bool target_called_exec(const struct target *target);

/* A ledger has one snapshot, taken anew at each read. A dump may hold several. */
size_t target_snapshot_count(const struct target *target);

/* The N of FILE@N for that index. */
size_t target_snapshot_number(const struct target *target, size_t index);

/* Fills a snapshot that is zeroed but for `omitted`. The caller releases it. */
bool target_read_at(struct target *target, size_t index, struct snapshot *snapshot);

/* The same for the last one. */
bool target_read(struct target *target, struct snapshot *snapshot);

/* Reads a ledger once, without its scan, and closes it. Returns NULL, or silently why not. */
const char *target_read_located(const struct located *place, struct snapshot *snapshot);

/*
 * Posts requests (see ledger/request.h) to a running process, and waits for up to `wait_ms`.
 * Returns false, and prints nothing, if they are still pending or could not be made.
 */
bool target_request(struct target *target, unsigned requests, int wait_ms);

/* A request for the allocator's figures. With `insists`, glibc is asked even if that stalls. */
bool target_ask_allocator(struct target *target, bool insists, int wait_ms);

/* Only waits, for requests that were posted earlier. */
bool target_await(struct target *target, unsigned requests, int wait_ms);
