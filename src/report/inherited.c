#include "report/inherited.h"

#include "ledger/recorder_format.h"

void inherited_add_to_rows(struct tally *tally, struct arena *arena)
{
	const struct inherited *record = view_newest(tally->view, RECORD_INHERITED);
	/* A name is either a pool's or an event's, so one array serves both. */
	amount *by_name =
		record ? arena_array(arena, tally->counts[RECORD_NAME], sizeof(*by_name)) : NULL;
	amount total = NOTHING;

	if (!by_name)
		return;
	view_each(tally->view, RECORD_INHERITED, record) {
		/*
		 * A block that another thread allocated during the fork may be freed, yet not be
		 * here.
		 */
		amount left = amount_max(amount_load(&record->left), NOTHING);

		total += left;
		for (int key = INHERITED_POOL; key <= INHERITED_EVENT; key++) {
			long name = tally_index(tally, record->record.key[key], RECORD_NAME);

			if (name >= 0)
				by_name[name] += left;
		}
	}
	for (struct row_tally *shared = tally->rows;
	     shared < tally->rows + tally->counts[RECORD_ROW]; shared++) {
		if (!shared->row || shared->row->record.key[ROW_SCOPE] > SCOPE_POOL)
			continue;
		ref pool = shared->row->record.key[ROW_SUBJECT],
		    event = shared->row->record.key[ROW_EVENT];
		long name = pool && event ? -1 : tally_index(tally, pool | event, RECORD_NAME);

		shared->inherited = !pool && !event ? total : name >= 0 ? by_name[name] : NOTHING;
	}
}
