/*
 * What the inbox of `heapledger run` holds besides lines of JSON (see OPTION_COLLECT_VARIABLE): the
 * raw bytes of a removed ledger, between a heading and an end mark. The process that removes a
 * ledger does not read its figures, because damage to another's file must not harm it.
 */
#pragma once

#include <stdint.h>

/* The heading is the line "ledger BYTES FLAG", where FLAG is INBOX_AFTER_EXEC or 0. */
#define INBOX_LEDGER_WORD "ledger"
#define INBOX_LEDGER_END "\nend of ledger\n"

enum { INBOX_AFTER_EXEC = 1, INBOX_HEADING_BYTES = 64 };

/* An inbox with this suffix also wants the ledgers of processes that called exec or exited. */
#define INBOX_ALL_SUFFIX ".all"

/*
 * A run that scans each process at its exit listens on a socket, whose path is the inbox's with
 * this suffix. It keeps changing the socket's time, which tells a busy run from one that is
 * stopped.
 */
#define INBOX_SCAN_SUFFIX ".scan"

enum { INBOX_TICK_MS = 200, INBOX_SILENT_TICKS = 20 };

/* The process sends this, and waits. */
struct scan_call {
	uint64_t view_address; /* of its struct ledger_view */
	int64_t tid;
};

/*
 * The run answers with a word. This one says that it has the process's figures. Any other is the
 * address of __lsan_default_suppressions, whose result the process sends before it waits again.
 */
enum { INBOX_SCANNED = 1 };
