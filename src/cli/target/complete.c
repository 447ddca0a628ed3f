#include "cli/target/complete.h"

#include <mntent.h>
#include <string.h>

#include "base/memory_cgroup.h"
#include "base/writer.h"
#include "cli/common/cli.h"
#include "cli/trend/history.h"
#include "report/tables.h"

static void add_variable(struct snapshot *snapshot, const char *name, int64_t number)
{
	struct table old = snapshot->tables[TABLE_VARIABLES];
	struct variable_row *rows = cli_must(table_make(snapshot, TABLE_VARIABLES, old.count + 1));
	struct writer value = writer_growing(&snapshot->arena);

	memcpy(rows, old.rows, old.count * sizeof(*rows));
	writer_format(&value, "%ld", number);
	rows[old.count] = (struct variable_row){ name, value.text };
}

/* A count of another cgroup, or of another boot or machine, says nothing. */
static int64_t kills_since(const struct oom_count *now, const char *noted_id, int64_t noted_kills)
{
	if (!noted_id || strcmp(noted_id, now->cgroup_id) != 0 || noted_kills == FIGURE_NULL ||
	    now->kills < noted_kills)
		return FIGURE_NULL;
	return now->kills - noted_kills;
}

/* Under the mount option memory_localevents, a cgroup counts only its own processes' kills. */
static bool parents_count_kills(const char *directory)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	bool counts = true;

	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));)
		if (!strncmp(directory, mount->mnt_dir, strlen(mount->mnt_dir)) &&
		    hasmntopt(mount, "memory_localevents"))
			counts = false;
	if (mounts)
		endmntent(mounts);
	return counts;
}

static void count_new_kills(struct snapshot *snapshot)
{
	const char *directory = table_variable(snapshot, "cgroup_directory");
	int64_t kills = FIGURE_NULL;
	struct oom_count now;

	if (!directory || table_variable(snapshot, "cgroup_new_oom_kills") ||
	    table_variable(snapshot, "cgroup_parent_new_oom_kills"))
		return;
	if (memory_cgroup_count_kills(directory, &now))
		kills = kills_since(&now, table_variable(snapshot, "cgroup_id"),
				    table_variable_number(snapshot, "cgroup_oom_kills"));
	if (kills != FIGURE_NULL) {
		add_variable(snapshot, "cgroup_new_oom_kills", kills);
		return;
	}
	if (memory_cgroup_count_parent_kills(directory, &now) && parents_count_kills(directory))
		kills = kills_since(&now, table_variable(snapshot, "cgroup_parent_id"),
				    table_variable_number(snapshot, "cgroup_parent_oom_kills"));
	if (kills != FIGURE_NULL)
		add_variable(snapshot, "cgroup_parent_new_oom_kills", kills);
}

void snapshot_complete(struct snapshot *snapshot)
{
	if (!snapshot->tables[TABLE_TRENDS].count)
		trends_fill(snapshot);
	if (snapshot->reason == REASON_DEAD)
		count_new_kills(snapshot);
}
