#include "cli/run/inbox.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/inbox_format.h"
#include "base/options.h"
#include "cli/common/cli.h"
#include "cli/target/complete.h"
#include "cli/target/dump.h"
#include "report/take.h"

/* Space is given back in whole pieces of this size, which any block size divides. */
enum { PIECE_BYTES = 256 << 10 };

/*
 * A daemon that has changed user must still reach the file, so anybody may append to it who knows
 * its name. The directory cannot be listed, which leaves that to the processes of this run.
 */
static bool create_in(struct inbox *inbox, const char *parent, const char *suffix)
{
	writer_print(inbox->directory, PATH_MAX, "%s/heapledger-run.XXXXXX", parent);
	if (!mkdtemp(inbox->directory))
		return false;
	writer_print(inbox->path, PATH_MAX, "%s/XXXXXX%s", inbox->directory, suffix);
	int fd = mkostemps(inbox->path, (int)strlen(suffix), O_CLOEXEC);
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
	/* The library recognises the inbox by its mode, which this file system does not keep. */
	inbox_remove(inbox);
	fclose(inbox->file);
	return false;
}

bool inbox_open(struct inbox *inbox, bool wants_all, bool needs_socket)
{
	/* The path of a socket has at most 107 bytes. */
	size_t max_length = needs_socket ? 64 : OPTION_PATH_BYTES / 2;
	const char *given = getenv("TMPDIR");
	const char *suffix = wants_all ? INBOX_ALL_SUFFIX : "";

	*inbox = (struct inbox){ 0 };
	return (given && *given == '/' && strlen(given) <= max_length &&
		create_in(inbox, given, suffix)) ||
	       create_in(inbox, "/tmp", suffix) || create_in(inbox, "/dev/shm", suffix);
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

/* The hole is punched from the start, to free the blocks that an earlier call only zeroed. */
static void consume(struct inbox *inbox, size_t bytes)
{
	off_t pieces_before = inbox->read_bytes / PIECE_BYTES;

	inbox->read_bytes += (off_t)bytes;
	if (inbox->read_bytes / PIECE_BYTES > pieces_before)
		fallocate(fileno(inbox->file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  inbox->read_bytes / PIECE_BYTES * PIECE_BYTES);
}

static void seek(struct inbox *inbox, off_t offset)
{
	clearerr(inbox->file);
	fseeko(inbox->file, offset, SEEK_SET);
}

enum message { MESSAGE_READ, MESSAGE_SKIPPED, MESSAGE_UNFINISHED };

/* A whole snapshot may follow the start of one whose process was killed while writing. */
static enum message parse_json(struct inbox *inbox, struct dump *line, struct snapshot *snapshot,
			       enum ending *ending)
{
	char reason[sizeof(inbox->loss)];
	struct writer why = writer_fixed(reason, sizeof(reason));
	bool found = dump_find_snapshots(line, &why);

	if (line->skipped_parts || line->count > 1)
		note_loss(inbox, NULL);
	if (!found)
		return MESSAGE_SKIPPED;
	if (!dump_read(line, line->count - 1, snapshot, &why)) {
		note_loss(inbox, reason);
		return MESSAGE_SKIPPED;
	}
	*ending = ENDING_EXIT;
	return MESSAGE_READ;
}

static enum message parse_ledger(struct inbox *inbox, char *ledger, size_t bytes,
				 struct snapshot *snapshot, enum ending *ending)
{
	struct ledger_view view;
	const char *problem = view_open(&view, ledger, bytes);

	if (!problem && view.header->state == LEDGER_EXITED)
		*ending = ENDING_NOT_COLLECTED;
	if (!problem)
		problem = snapshot_take(snapshot, &view,
					*ending == ENDING_DEAD ? REASON_DEAD : REASON_EXIT);
	if (problem)
		note_loss(inbox, problem);
	return problem ? MESSAGE_SKIPPED : MESSAGE_READ;
}

/*
 * If the end mark is not in its place, the writer was cut short. Reading then goes on from the
 * heading, line by line, and so finds the messages that came after.
 */
static enum message read_ledger(struct inbox *inbox, size_t bytes, struct snapshot *snapshot,
				enum ending *ending)
{
	size_t end_bytes = strlen(INBOX_LEDGER_END), length = bytes + end_bytes;
	off_t start = ftello(inbox->file);

	if (!inbox->is_final && start + (off_t)length > inbox_size(inbox))
		return MESSAGE_UNFINISHED;
	char *ledger =
		cli_must(aligned_alloc(LEDGER_UNIT_BYTES, ROUND_UP(length, LEDGER_UNIT_BYTES)));
	enum message result = MESSAGE_SKIPPED;

	if (fread(ledger, length, 1, inbox->file) &&
	    !memcmp(ledger + bytes, INBOX_LEDGER_END, end_bytes)) {
		result = parse_ledger(inbox, ledger, bytes, snapshot, ending);
	} else {
		note_loss(inbox, NULL);
		seek(inbox, start);
	}
	free(ledger);
	return result;
}

static enum message parse_line(struct inbox *inbox, struct dump *line, struct snapshot *snapshot,
			       enum ending *ending)
{
	char *rest;

	if (strncmp(line->text, INBOX_LEDGER_WORD " ", sizeof(INBOX_LEDGER_WORD)) != 0)
		return parse_json(inbox, line, snapshot, ending);
	size_t bytes = strtoul(line->text + sizeof(INBOX_LEDGER_WORD), &rest, 10);

	*ending = strtol(rest, NULL, 10) == INBOX_AFTER_EXEC ? ENDING_REPLACED : ENDING_DEAD;
	if (bytes <= LEDGER_MAX_BYTES)
		return read_ledger(inbox, bytes, snapshot, ending);
	note_loss(inbox, NULL);
	return MESSAGE_SKIPPED;
}

/* A line without its end may be one that a process is writing just now. */
static enum message read_message(struct inbox *inbox, struct snapshot *snapshot,
				 enum ending *ending)
{
	struct dump line = { 0 };
	size_t capacity = 0;
	ssize_t length = getline(&line.text, &capacity, inbox->file);
	enum message result = MESSAGE_UNFINISHED;

	if (length > 0 && line.text[length - 1] == '\n') {
		line.length = length;
		result = parse_line(inbox, &line, snapshot, ending);
	}
	dump_release(&line);
	if (result == MESSAGE_UNFINISHED)
		seek(inbox, inbox->read_bytes);
	else
		consume(inbox, ftello(inbox->file) - inbox->read_bytes);
	return result;
}

bool inbox_next(struct inbox *inbox, off_t end, struct snapshot *snapshot, enum ending *ending)
{
	enum message result = MESSAGE_SKIPPED;

	while (result == MESSAGE_SKIPPED && inbox->read_bytes < end) {
		result = read_message(inbox, snapshot, ending);
		if (result != MESSAGE_READ)
			snapshot_release(snapshot);
	}
	if (result == MESSAGE_READ)
		snapshot_complete(snapshot);
	return result == MESSAGE_READ;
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
