#include "cli/profile/source.h"

#include <string.h>

#include "cli/profile/jemalloc_source.h"
#include "cli/profile/process.h"
#include "cli/resident/resident.h"
#include "report/stack_text.h"

bool source_is_jemalloc_file(const char *name)
{
	char start[sizeof("heap_v2") - 1];
	struct stat status;

	if (target_is_pid(name) || target_is_program_name(name))
		return false;
	if (stat(name, &status) != 0)
		return !strchr(name, '@');
	/* Only a profile can come through a pipe. */
	FILE *in = S_ISREG(status.st_mode) ? fopen(name, "re") : NULL;

	if (!in)
		return true;
	size_t length = fread(start, 1, sizeof(start), in);

	fclose(in);
	return !memcmp(start, "heap_v2", length) || !memcmp(start, "--- sym", length);
}

static bool has_pool(const struct snapshot *snapshot, const char *pool)
{
	table_each(const struct summary_row, row, snapshot, TABLE_POOL)
		if (!strcmp(row->pool, pool))
			return true;
	return false;
}

static bool add_ledger(struct profile *profile, const char *name, struct target *target,
		       struct snapshot *snapshot)
{
	const char *absence = stack_text_absence(snapshot), *pool = profile->options.pool;

	if (absence && !(profile->options.only_mappings && snapshot->ledger_version > 1)) {
		cli_fail("%s has no call stacks: %s", name, absence);
		return false;
	}
	/* A pool may have begun after the base was taken. */
	if (pool && !profile->has_base && !has_pool(snapshot, pool)) {
		cli_fail("%s has no pool '%s': 'heapledger report --all' lists them", name, pool);
		return false;
	}
	if (snapshot_global(snapshot)->mapped_bytes != FIGURE_NULL)
		resident_read(target, snapshot);
	profile_add_ledger(profile, target);
	for (size_t i = 0; i < snapshot->warning_count; i++)
		cli_warn("%s", snapshot->warnings[i]);
	return true;
}

static bool add_target(struct profile *profile, const char *name, struct target *target,
		       enum source source)
{
	struct snapshot *snapshot = &profile_next_origin(profile)->snapshot;
	struct profile_place place;
	bool done = target_read(target, snapshot);

	if (done && source == SOURCE_ANY)
		source = (target_is_pid(name) || stack_text_absence(snapshot)) &&
					 profile_process_has_profiler(target, snapshot) ?
				 SOURCE_JEMALLOC :
				 SOURCE_LEDGER;
	if (!done || source == SOURCE_LEDGER)
		return done && add_ledger(profile, name, target, snapshot);
	snapshot_release(snapshot);
	return profile_process_fetch(&profile->options, target, &place) &&
	       jemalloc_source_add(profile, &place);
}

bool source_add(struct profile *profile, const char *name, enum source source)
{
	struct profile_place place = { 0 };
	struct stat status;

	if (!source_is_jemalloc_file(name) ||
	    (source == SOURCE_LEDGER && stat(name, &status) != 0)) {
		struct target *target = target_open(name, TARGET_READ);
		bool done = target && add_target(profile, name, target, source);

		target_close(target);
		return done;
	}
	if (source == SOURCE_LEDGER) {
		cli_fail("%s is not a ledger or a dump%s", name,
			 profile->has_base ? ", so it cannot be the base of one" : "");
		return false;
	}
	snprintf(place.path, sizeof(place.path), "%s", name);
	return jemalloc_source_add(profile, &place);
}
