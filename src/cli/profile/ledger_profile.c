#include "cli/profile/ledger_profile.h"

#include "cli/profile/folded.h"
#include "cli/profile/ledger_source.h"
#include "cli/profile/pprof.h"

void ledger_profile_write_pprof(struct snapshot *snapshot,
				const struct ledger_profile_request *request, FILE *out)
{
	struct named_profile profile = { .naming.pool = request->pool };

	ledger_source_add(&profile, snapshot, request->target);
	pprof_write(&profile, request->figure, out);
	named_release(&profile);
}

void ledger_profile_write_folded(struct snapshot *snapshot,
				 const struct ledger_profile_request *request, FILE *out)
{
	struct named_profile profile = { .naming = { .pool = request->pool,
						     .by_line = request->by_line } };

	ledger_source_add(&profile, snapshot, request->target);
	folded_print(&profile, request->figure, out);
	named_release(&profile);
}
