#include "cli/run/inbox.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/options.h"
#include "cli/common/cli.h"
#include "cli/target/dump.h"

/* Space is given back in whole pieces of this size, which any block size divides. */
enum { PIECE_BYTES = 256 << 10 };

/*
 * A daemon that has changed user must still reach the file, so anybody may append to it who knows
 * its name. The directory cannot be listed, which leaves that to the processes of this run.
 */
static bool create_in(struct inbox *inbox, const char *parent)
{
	if (!parent || *parent != '/' || strlen(parent) > OPTION_PATH_BYTES / 2)
		return false;
	writer_print(inbox->directory, PATH_MAX, "%s/heapledger-run.XXXXXX", parent);
	if (!mkdtemp(inbox->directory))
		return false;
	writer_print(inbox->path, PATH_MAX, "%s/XXXXXX", inbox->directory);
	int fd = mkostemp(inbox->path, O_CLOEXEC);
	struct stat status;

	if (fd < 0) {
		rmdir(inbox->directory);
		return false;
	}
	inbox->file = cli_must(fdopen(fd, "r"));
	flock(fd, LOCK_EX);
	fchmod(fd, OPTION_COLLECT_MODE);
	chmod(inbox->directory, 0711);
	if (fstat(fd, &status) == 0 && status.st_mode == (S_IFREG | OPTION_COLLECT_MODE))
		return true;
	/* The library would not know the file on a file system without modes. */
	inbox_remove(inbox);
	fclose(inbox->file);
	return false;
}

bool inbox_open(struct inbox *inbox)
{
	*inbox = (struct inbox){ 0 };
	return create_in(inbox, getenv("TMPDIR")) || create_in(inbox, "/tmp") ||
	       create_in(inbox, "/dev/shm");
}

off_t inbox_size(const struct inbox *inbox)
{
	struct stat status;

	return fstat(fileno(inbox->file), &status) == 0 ? status.st_size : 0;
}

static void note_loss(struct inbox *inbox, const char *reason)
{
	if (!inbox->loss[0])
		snprintf(inbox->loss, sizeof(inbox->loss), "%s",
			 reason ? reason :
				  "TMPDIR was full, or 'heapledger run' fell too far behind");
}

/* From the start each time, so that a block which an earlier call only zeroed goes too. */
static void consume(struct inbox *inbox, size_t bytes)
{
	off_t pieces_before = inbox->read_bytes / PIECE_BYTES;

	inbox->read_bytes += (off_t)bytes;
	if (inbox->read_bytes / PIECE_BYTES > pieces_before)
		fallocate(fileno(inbox->file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  inbox->read_bytes / PIECE_BYTES * PIECE_BYTES);
}

/* A line without its end may be one that a process is writing just now. */
static bool read_line(struct inbox *inbox, struct dump *line)
{
	size_t capacity = 0;
	ssize_t length = getline(&line->text, &capacity, inbox->file);

	if (length <= 0 || line->text[length - 1] != '\n') {
		clearerr(inbox->file);
		fseeko(inbox->file, inbox->read_bytes, SEEK_SET);
		return false;
	}
	line->length = length;
	consume(inbox, length);
	return true;
}

/* A whole snapshot may follow the start of one whose process was killed while writing. */
static bool parse_line(struct inbox *inbox, struct dump *line, struct snapshot *snapshot)
{
	char reason[sizeof(inbox->loss)];
	struct writer why = writer_fixed(reason, sizeof(reason));
	bool found = dump_find_snapshots(line, &why);

	if (line->skipped_parts || line->count > 1)
		note_loss(inbox, NULL);
	if (!found)
		return false;
	if (dump_read(line, line->count - 1, snapshot, &why))
		return true;
	note_loss(inbox, reason);
	snapshot_release(snapshot);
	return false;
}

bool inbox_next(struct inbox *inbox, off_t end, struct snapshot *snapshot)
{
	bool more = true, found = false;

	while (more && !found && inbox->read_bytes < end) {
		struct dump line = { 0 };

		more = read_line(inbox, &line);
		found = more && parse_line(inbox, &line, snapshot);
		dump_release(&line);
	}
	return found;
}

void inbox_remove(const struct inbox *inbox)
{
	unlink(inbox->path);
	rmdir(inbox->directory);
}

void inbox_close(struct inbox *inbox)
{
	if (inbox->read_bytes < inbox_size(inbox))
		note_loss(inbox, NULL);
	fclose(inbox->file);
}
