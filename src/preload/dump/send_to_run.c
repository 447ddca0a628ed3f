#include "preload/dump/send_to_run.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/inbox_format.h"
#include "base/os.h"
#include "preload/state/side_stack.h"
#include "report/json.h"

/* A run that is this far behind is stopped or stuck, and must not fill the disk. */
enum { MAX_UNREAD_BYTES = 64 << 20 };

/* More than a program ever writes. */
enum { MAX_NOTES = 128 };

/* Written in place of a message that could not be sent, so the run knows that one is missing. */
static const char loss_mark[] = "!\n";

/* The path may come from an untrusted ledger, so only a file with the inbox's mode is accepted. */
static bool is_inbox(const struct stat *status)
{
	return status->st_mode == (S_IFREG | OPTION_COLLECT_MODE);
}

/* Returns a descriptor, or -1 if the run is over. */
static int open_inbox(const char *path, struct stat *status)
{
	if (os_call(SYS_newfstatat, AT_FDCWD, path, status, 0) < 0 || !is_inbox(status))
		return -1;
	int fd = os_open(AT_FDCWD, path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return -1;
	if (os_fstat(fd, status) == 0 && is_inbox(status) && directory_is_alive(fd))
		return fd;
	os_close(fd);
	return -1;
}

/* The run punches a hole where it has read, so the first data is the first unread byte. */
static bool has_room(int fd, const struct stat *status)
{
	if (status->st_size <= MAX_UNREAD_BYTES)
		return true;
	long unread_from = os_call(SYS_lseek, fd, 0, SEEK_DATA);

	return unread_from < 0 || status->st_size - unread_from <= MAX_UNREAD_BYTES;
}

/* Each message takes one write, so that those of several processes do not mix. */
static bool append(int fd, const char *bytes, size_t length)
{
	return os_call(SYS_write, fd, bytes, length) == (long)length;
}

static bool append_snapshot(int fd, struct snapshot *snapshot)
{
	struct writer json = writer_growing(&snapshot->arena);

	json_write_snapshot(&json, snapshot);
	return !json.cut && append(fd, json.text, json.length);
}

static void close_inbox(int fd, bool has_sent)
{
	if (!has_sent)
		append(fd, loss_mark, strlen(loss_mark));
	os_close(fd);
}

bool send_to_run(const char *path, struct snapshot *snapshot)
{
	struct stat status = { 0 };
	int fd = open_inbox(path, &status);

	if (fd < 0)
		return false;
	bool has_sent = has_room(fd, &status) && append_snapshot(fd, snapshot);

	close_inbox(fd, has_sent);
	return has_sent;
}

struct removed_ledger {
	int fd;
	size_t bytes;
	ref newest_note;
	bool called_exec, has_exited;
};

/* The file's numbers are used only as offsets for pread, so damage cannot cause a bad access. */
static bool read_inbox_path(const struct removed_ledger *removed, char path[OPTION_PATH_BYTES])
{
	ref at = removed->newest_note;

	for (int i = 0; at && i < MAX_NOTES; i++) {
		size_t offset = (size_t)at * LEDGER_UNIT_BYTES;
		struct note note = { 0 };

		os_call(SYS_pread64, removed->fd, &note, sizeof(note), offset);
		if (note.record.key[NOTE_KIND] == NOTE_ANSWER &&
		    !strncmp(note.name, OPTION_COLLECT_NOTE, sizeof(note.name))) {
			memset(path, 0, OPTION_PATH_BYTES);
			return os_call(SYS_pread64, removed->fd, path, OPTION_PATH_BYTES - 1,
				       offset + offsetof(struct note, text)) > 0;
		}
		at = note.record.older;
	}
	return false;
}

static bool is_wanted(const struct removed_ledger *removed, const char *path)
{
	const char *suffix = strrchr(path, '.');

	return !(removed->called_exec || removed->has_exited) ||
	       (suffix && !strcmp(suffix, INBOX_ALL_SUFFIX));
}

static bool append_ledger(int fd, const struct removed_ledger *removed)
{
	size_t capacity = INBOX_HEADING_BYTES + removed->bytes + sizeof(INBOX_LEDGER_END);
	char *message = removed->bytes <= LEDGER_MAX_BYTES ? os_map(capacity) : NULL;

	if (!message)
		return false;
	/* The first newline ends any partial line from a process that was killed while writing. */
	writer_print(message, INBOX_HEADING_BYTES, "\n" INBOX_LEDGER_WORD " %zu %d\n",
		     removed->bytes, removed->called_exec ? INBOX_AFTER_EXEC : 0);
	char *body = message + strlen(message), *end = body + removed->bytes;

	memcpy(end, INBOX_LEDGER_END, sizeof(INBOX_LEDGER_END));
	bool has_sent = os_call(SYS_pread64, removed->fd, body, removed->bytes, 0) == end - body &&
			append(fd, message, (size_t)(end - message) + strlen(INBOX_LEDGER_END));

	os_unmap(message, capacity);
	return has_sent;
}

static void send_ledger(struct process *process, struct arena *scratch, void *context)
{
	const struct removed_ledger *removed = context;
	char path[OPTION_PATH_BYTES];
	struct stat status = { 0 };

	(void)process;
	(void)scratch;
	if (!read_inbox_path(removed, path) || !is_wanted(removed, path))
		return;
	int fd = open_inbox(path, &status);

	if (fd >= 0)
		close_inbox(fd, has_room(fd, &status) && append_ledger(fd, removed));
}

void send_removed_ledger(int fd, bool called_exec, void *context)
{
	struct ledger_header header = { 0 };

	os_call(SYS_pread64, fd, &header, sizeof(header), 0);
	struct removed_ledger removed = { .fd = fd,
					  .bytes = (size_t)header.used * LEDGER_UNIT_BYTES,
					  .newest_note = header.newest[RECORD_NOTE],
					  .called_exec = called_exec,
					  .has_exited = header.state == LEDGER_EXITED };

	/* The side stack has room for the path, and there a write past RLIMIT_FSIZE is harmless. */
	if (header.has_collector)
		side_stack_run(context, send_ledger, &removed);
}
