/* The names in a ledger, each copied into the snapshot when it is first needed. */
#pragma once

#include "ledger/view.h"
#include "report/snapshot.h"

struct names {
	struct snapshot *snapshot;
	const struct ledger_view *view;
	const char **copies; /* by serial */
	size_t count;
	bool is_damaged; /* some ref was not that of a name */
};

/* Returns false if there is no memory. */
bool names_begin(struct names *names, struct snapshot *snapshot, const struct ledger_view *view,
		 size_t count);

/* Never NULL. */
const char *names_of(struct names *names, ref at);
