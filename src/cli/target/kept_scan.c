#include "cli/target/kept_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "cli/common/array.h"
#include "cli/common/cli.h"
#include "cli/target/dump.h"
#include "cli/target/ledger_file.h"
#include "report/json.h"
#include "report/tables.h"
#include "store/directory.h"

/* The file is a dump with only the tables of the scan, and those that every dump must have. */
static const enum table_id scan_tables[] = { TABLE_SCAN, TABLE_LEAKS, TABLE_HOLDERS, TABLE_TYPES };

int kept_scan_write(const char *ledger_path, uid_t owner, const struct snapshot *snapshot)
{
	struct snapshot part = *snapshot;
	struct arena arena = { 0 };
	struct writer out = writer_growing(&arena);
	char path[PATH_MAX];

	memset(part.tables, 0, sizeof(part.tables));
	part.tables[TABLE_GLOBAL] = snapshot->tables[TABLE_GLOBAL];
	for (size_t i = 0; i < ARRAY_LENGTH(scan_tables); i++)
		part.tables[scan_tables[i]] = snapshot->tables[scan_tables[i]];
	json_write_snapshot(&out, &part);
	snprintf(path, sizeof(path), "%s" SCAN_SUFFIX, ledger_path);
	/* The directory may be another user's, so no file or link that is there is written through.
	 */
	unlink(path);
	errno = ENOSPC;
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	bool is_written = fd >= 0 && fchown(fd, owner, -1) == 0 &&
			  write(fd, out.text, out.length) == (ssize_t)out.length;
	int error = is_written ? 0 : errno;

	if (fd >= 0)
		close(fd);
	arena_release(&arena);
	return error;
}

static void copy_table(struct snapshot *to, const struct snapshot *from, enum table_id table)
{
	const struct table_spec *spec = &table_specs[table];
	size_t count = from->tables[table].count;

	memcpy(cli_must(table_make(to, table, count)), from->tables[table].rows,
	       count * spec->row_bytes);
	for (size_t row = 0; row < count; row++) {
		array_each(column, spec->columns, spec->column_count) {
			const char **text = column_text(column, table_row(to, table, row));

			if (column->type == COLUMN_TEXT && *text)
				*text = arena_text(&to->arena, *text);
		}
	}
}

void kept_scan_read(const char *ledger_path, uid_t owner, struct snapshot *snapshot)
{
	char path[PATH_MAX], ignored[1];
	struct writer why = writer_fixed(ignored, sizeof(ignored));
	struct snapshot kept = { 0 };
	struct dump dump = { 0 };
	struct stat status;

	snprintf(path, sizeof(path), "%s" SCAN_SUFFIX, ledger_path);
	int fd = file_open_regular(AT_FDCWD, path, O_NOFOLLOW, &status);

	if (fd < 0)
		return;
	if (status.st_uid == owner && dump_load(&dump, fd, &why) &&
	    dump_read(&dump, 0, &kept, &why) && snapshot_same_process(&kept, snapshot))
		for (size_t i = 0; i < ARRAY_LENGTH(scan_tables); i++)
			copy_table(snapshot, &kept, scan_tables[i]);
	snapshot_release(&kept);
	dump_release(&dump);
	close(fd);
}
