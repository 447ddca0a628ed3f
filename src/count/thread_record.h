/*
 * Hands out threads' records, and takes them back. A record is reused only when nobody holds it:
 * neither its thread, nor a bucket whose fold is still due, nor a thread that is naming it.
 */
#pragma once

#include "ledger/records.h"

/* Returns a record that is held once, or 0 past LIMIT_THREADS or when the ledger is full. */
ref thread_record_take(struct ledger *ledger);

/* Returns false if the record is spare. */
bool thread_record_hold(struct thread *thread);
void thread_record_release(struct ledger *ledger, ref thread);
