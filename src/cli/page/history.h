#pragma once

#include <jansson.h>

#include "cli/page/judged_series.h"
#include "report/snapshot.h"

/*
 * The largest and the fastest growing series of the ledger's history, in the shape of LedgerHistory
 * in web/data.js. Times become milliseconds from `origin_ns`.
 */
json_t *history_to_json(const struct snapshot *snapshot, struct judged_list all, int64_t origin_ns);
