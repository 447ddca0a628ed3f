#include "preload/dump/send_to_run.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/os.h"
#include "ledger/note.h"
#include "preload/state/side_stack.h"
#include "report/json.h"
#include "report/take.h"

/* A run that is this far behind is stopped or stuck, and must not fill the disk. */
enum { MAX_UNREAD_BYTES = 64 << 20 };

/* Not a snapshot, so the run knows that one is missing. */
static const char loss_mark[] = "!\n";

/* A path may come from a ledger, so it must lead to nothing but a file that anybody may write. */
static bool is_collector(const struct stat *status)
{
	return status->st_mode == (S_IFREG | OPTION_COLLECT_MODE);
}

/* Returns a descriptor, or -1 if the run is over. */
static int open_collector(const char *path, struct stat *status)
{
	if (os_call(SYS_newfstatat, AT_FDCWD, path, status, 0) < 0 || !is_collector(status))
		return -1;
	int fd = os_open(AT_FDCWD, path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return -1;
	if (os_fstat(fd, status) == 0 && is_collector(status) && directory_is_alive(fd))
		return fd;
	os_close(fd);
	return -1;
}

/* What the run has read is a hole. */
static bool has_room(int fd, const struct stat *status)
{
	if (status->st_size <= MAX_UNREAD_BYTES)
		return true;
	long unread_from = os_call(SYS_lseek, fd, 0, SEEK_DATA);

	return unread_from < 0 || status->st_size - unread_from <= MAX_UNREAD_BYTES;
}

/* One write, so that lines do not mix. */
bool send_to_run(const char *path, struct snapshot *snapshot)
{
	struct stat status = { 0 };
	int fd = open_collector(path, &status);
	bool taken = false;

	if (fd < 0)
		return false;
	if (snapshot && has_room(fd, &status)) {
		struct writer json = writer_growing(&snapshot->arena);

		json_write_snapshot(&json, snapshot);
		taken = !json.cut &&
			os_call(SYS_write, fd, json.text, json.length) == (long)json.length;
	}
	if (!taken)
		os_call(SYS_write, fd, loss_mark, sizeof(loss_mark) - 1);
	os_close(fd);
	return taken;
}

struct removed_ledger {
	int fd;
	size_t bytes;
	const char *reason;
};

/* It is copied, because a mapping of a file that shrinks would raise SIGBUS in the host. */
static void send_ledger_file(struct process *process, struct arena *scratch, void *context)
{
	const struct removed_ledger *removed = context;
	char *memory = os_map(removed->bytes), path[NOTE_TEXT_BYTES];
	struct ledger_view view;

	(void)process;
	if (!memory)
		return;
	if (os_call(SYS_pread64, removed->fd, memory, removed->bytes, 0) == (long)removed->bytes &&
	    !view_open(&view, memory, removed->bytes)) {
		struct snapshot snapshot = { .arena = *scratch };

		note_get(&view, NOTE_ANSWER, OPTION_COLLECT_NOTE, path);
		send_to_run(path,
			    snapshot_take(&snapshot, &view, removed->reason) ? NULL : &snapshot);
		*scratch = snapshot.arena;
	}
	os_unmap(memory, removed->bytes);
}

void send_removed_ledger(int fd, bool called_exec, void *context)
{
	struct ledger_header header = { 0 };

	os_call(SYS_pread64, fd, &header, sizeof(header), 0);
	bool was_killed = !called_exec && header.state != LEDGER_EXITED;
	struct removed_ledger removed = { fd, (size_t)header.used * LEDGER_UNIT_BYTES,
					  was_killed ? "dead" : OPTION_COLLECT_PEAK_ONLY };

	/* A peak alone serves only --max-peak, which implies a precision of 0. */
	if (header.has_collector && removed.bytes <= LEDGER_MAX_BYTES &&
	    (was_killed || !header.precision_bytes))
		side_stack_run(context, send_ledger_file, &removed);
}
