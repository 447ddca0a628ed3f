/* Finds the blocks of a running process that are lost, and who holds the others. */
#pragma once

#include "cli/scan/request.h"
#include "report/scan_rows.h"

/*
 * Pauses the process for a moment, fills a zeroed snapshot with its figures at that moment and with
 * the four tables of report/scan_rows.h, and keeps the scan beside the ledger. It says why if it
 * fails. Release the snapshot either way.
 */
bool scan_and_keep(struct target *target, const struct scan_request *request,
		   struct snapshot *snapshot);
