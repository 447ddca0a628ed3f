#include "report/names.h"

#include "report/notes.h"

bool names_begin(struct names *names, struct snapshot *snapshot, const struct ledger_view *view,
		 size_t count)
{
	*names = (struct names){ snapshot, view,
				 arena_array(&snapshot->arena, count, sizeof(char *)), count,
				 false };
	return names->copies;
}

const char *names_of(struct names *names, ref at)
{
	const struct name *name = view_find(names->view, at, RECORD_NAME);

	if (!name) {
		names->is_damaged = true;
		return "";
	}
	size_t serial = name->record.serial;

	if (serial >= names->count)
		return notes_copy_text(names->snapshot, name->text, NAME_BYTES);
	if (!names->copies[serial])
		names->copies[serial] = notes_copy_text(names->snapshot, name->text, NAME_BYTES);
	return names->copies[serial];
}
