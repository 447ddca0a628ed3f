/* Finds the blocks of a running process that are lost, and who holds the others. */
#pragma once

#include "cli/scan/request.h"
#include "cli/trace/refusal.h"
#include "report/scan_rows.h"

/*
 * Pauses the process for a moment, and fills a zeroed snapshot with its figures at that moment and
 * with the four tables of report/scan_rows.h. Its frames are named lazily. Prints nothing. Release
 * the snapshot either way.
 */
bool scan_process(struct target *target, const struct scan_request *request,
		  struct snapshot *snapshot, struct refusal *why);

/* The same for a user: it says why if it fails, and keeps the scan beside the ledger. */
bool scan_and_keep(struct target *target, const struct scan_request *request,
		   struct snapshot *snapshot);
