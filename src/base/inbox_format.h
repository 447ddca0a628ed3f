/*
 * What the inbox of `heapledger run` holds besides lines of JSON (see OPTION_COLLECT_VARIABLE): the
 * raw bytes of a removed ledger, between a heading and an end mark. The process that removes a
 * ledger does not read its figures, because damage to another's file must not harm it.
 */
#pragma once

/* The heading is the line "ledger BYTES FLAG", where FLAG is INBOX_AFTER_EXEC or 0. */
#define INBOX_LEDGER_WORD "ledger"
#define INBOX_LEDGER_END "\nend of ledger\n"

enum { INBOX_AFTER_EXEC = 1, INBOX_HEADING_BYTES = 64 };

/* An inbox with this suffix also wants the ledgers of processes that called exec or exited. */
#define INBOX_ALL_SUFFIX ".all"
