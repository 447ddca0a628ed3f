/*
 * The records that all threads share: found by their keys, and made when they are new.
 * Each function returns 0 if the ledger is full, unless it says otherwise.
 */
#pragma once

#include "ledger/records.h"

/* Cuts the text to NAME_BYTES. A pool or event that has no room is OVERFLOW_NAME, never 0. */
ref registry_name(struct ledger *ledger, enum name_kind kind, const char *text);

/* Whether an event is global is fixed when it is first named. */
ref registry_event(struct ledger *ledger, const char *text, bool is_global);

/* Past LIMIT_ACCOUNTS, the account whose user and host are OVERFLOW_NAME. */
ref registry_account(struct ledger *ledger, const char *user, const char *host);

ref registry_row(struct ledger *ledger, uint32_t scope, ref subject, ref event);
ref registry_route(struct ledger *ledger, ref pool, ref account, ref event);
ref registry_handoff(struct ledger *ledger, ref from_pool, ref to_pool);

ref registry_inherited(struct ledger *ledger, ref pool, ref event);
ref registry_common_bucket(struct ledger *ledger, ref route);

/* These two copy a record. A module is given as its bits of a frame, and is 0 past the limit. */
frame_t registry_module(struct ledger *ledger, const struct module_record *model);
ref registry_function(struct ledger *ledger, const struct function_record *model);
