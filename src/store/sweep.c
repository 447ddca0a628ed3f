#include "store/sweep.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/os.h"
#include "store/lock_file.h"

/* Dead ledgers are kept by the size of their process, so that small ones push out no large. */
enum { KEPT_CLASSES = 3, MOST_KEPT = 32 };

static const struct {
	int64_t least_bytes;
	int kept;
} kept_classes[KEPT_CLASSES] = { { 128 << 20, 16 }, { 1 << 20, MOST_KEPT }, { 0, 16 } };

enum {
	/* The RSS of a program that does nothing is its libraries, which say nothing of its size.
	 */
	IDLE_RESIDENT_BYTES = 16 << 20,
	SWEPT_ABOVE_ENTRIES = 48,
	DEAD_BYTES_KEPT = 256 << 20,
	DEAD_SHARE_DIVISOR = 8, /* of the file system's size */
};

enum {
	/* A new ledger needs much less, but soon grows. */
	NO_ROOM_BYTES = 256 << 10,
	/* tmpfs gives a directory this much size for each entry, and counts . and .. too. */
	ENTRY_BYTES = 20,
	EMPTY_ENTRIES = 2,
};

/* A file this young may be a ledger that is not locked yet. */
#define CREATION_GRACE_NS (10 * NS_PER_SECOND)

/* An exec drops the lock some time before the new program replaces the ledger. */
#define EXEC_GRACE_NS (60 * NS_PER_SECOND)

struct dead_ledger {
	char name[LEDGER_NAME_BYTES];
	int64_t found_dead_ns, high_bytes, start_ns;
	int64_t bytes;
};

/*
 * Prefers the later death, then the higher peak. The start time only breaks ties, because the
 * server that matters is often the one that began first.
 */
static bool outranks(const struct dead_ledger *a, const struct dead_ledger *b)
{
	if (a->found_dead_ns != b->found_dead_ns)
		return a->found_dead_ns > b->found_dead_ns;
	return a->high_bytes != b->high_bytes ? a->high_bytes > b->high_bytes :
						a->start_ns > b->start_ns;
}

/* The dead ledgers of one class that are kept, best first, with room for one that drops out. */
struct kept_list {
	int kept, count;
	struct dead_ledger ledgers[MOST_KEPT + 1];
};

struct sweep {
	int directory;
	const struct directory_listener *listener;
	int64_t now_ns;
	int64_t budget_bytes;
	bool is_on_overlay;
	struct kept_list lists[KEPT_CLASSES];
	_Alignas(struct dirent64) char entries[1024];
};

static void remove_file(const struct sweep *sweep, const char *name)
{
	directory_remove(sweep->directory, name, false, sweep->listener);
}

static void keep_or_remove(const struct sweep *sweep, struct kept_list *list,
			   const struct dead_ledger *dead)
{
	int place = list->count;

	for (; place && outranks(dead, &list->ledgers[place - 1]); place--)
		list->ledgers[place] = list->ledgers[place - 1];
	list->ledgers[place] = *dead;
	if (list->count < list->kept)
		list->count++;
	else
		remove_file(sweep, list->ledgers[list->count].name);
}

/* Returns false for anything that must be left alone. */
static bool read_dead(int fd, struct ledger_header *header, struct stat *status)
{
	if (os_fstat(fd, status) < 0 || !S_ISREG(status->st_mode) ||
	    os_call(SYS_pread64, fd, header, sizeof(*header), 0) < 0 ||
	    (header->magic[0] && memcmp(header->magic, LEDGER_MAGIC, sizeof(header->magic)) != 0))
		return false;
	/* Testing the lock of so new a file could make its process fail to take that lock. */
	if (!header->start_ns &&
	    os_clock_ns(CLOCK_REALTIME) - status->st_mtime * NS_PER_SECOND <= CREATION_GRACE_NS)
		return false;
	return !directory_is_alive(fd) && !lock_file_is_held(status, header->store.lock_key);
}

/* This holds only for a while, because a dead container's pid may be another process's here. */
static bool may_be_in_exec(const struct sweep *sweep, const char *name,
			   const struct ledger_header *header)
{
	return sweep->now_ns - header->found_dead_ns < EXEC_GRACE_NS &&
	       directory_pid_ran_at(directory_name_pid(name), header->start_boot_ns);
}

/* RSS also covers the mappings, and the heap that a fork inherited. */
static int64_t peak_bytes(const struct ledger_header *header)
{
	int64_t resident_bytes = header->high_resident_bytes - IDLE_RESIDENT_BYTES;

	return header->high_bytes > resident_bytes ? header->high_bytes : resident_bytes;
}

static int64_t scan_bytes(const struct sweep *sweep, const char *ledger)
{
	char name[LEDGER_NAME_BYTES + sizeof(SCAN_SUFFIX)];
	struct stat status = { 0 };

	writer_print(name, sizeof(name), "%s" SCAN_SUFFIX, ledger);
	os_call(SYS_newfstatat, sweep->directory, name, &status, AT_SYMLINK_NOFOLLOW);
	return status.st_blocks * 512;
}

static void examine_file(struct sweep *sweep, const char *name, int fd)
{
	struct ledger_header header = { 0 };
	struct stat status;

	if (!read_dead(fd, &header, &status))
		return;
	if (!header.magic[0] || header.state == LEDGER_EXITED) {
		remove_file(sweep, name);
		return;
	}
	/* The lock file may have been deleted, and the first release took no lock in it. */
	if (sweep->is_on_overlay && directory_pid_predates(directory_name_pid(name), &header))
		return;
	if (!header.found_dead_ns) {
		header.found_dead_ns = sweep->now_ns;
		os_call(SYS_pwrite64, fd, &header.found_dead_ns, sizeof(header.found_dead_ns),
			offsetof(struct ledger_header, found_dead_ns));
	}
	if (may_be_in_exec(sweep, name, &header))
		return;
	struct dead_ledger dead = { .found_dead_ns = header.found_dead_ns,
				    .high_bytes = peak_bytes(&header),
				    .start_ns = header.start_ns,
				    .bytes = status.st_blocks * 512 + scan_bytes(sweep, name) };
	int size_class = 0;

	while (size_class < KEPT_CLASSES - 1 &&
	       dead.high_bytes < kept_classes[size_class].least_bytes)
		size_class++;
	memcpy(dead.name, name, strlen(name));
	keep_or_remove(sweep, &sweep->lists[size_class], &dead);
}

/* A scan that was saved just as its process exited has no ledger. */
static void examine_scan(const struct sweep *sweep, const char *name)
{
	const char *suffix = strrchr(name, '.');
	char ledger[LEDGER_NAME_BYTES] = "";

	if (!suffix || strcmp(suffix, SCAN_SUFFIX) != 0 || suffix - name >= LEDGER_NAME_BYTES)
		return;
	memcpy(ledger, name, suffix - name);
	if (directory_name_pid(ledger) > 0 &&
	    os_call(SYS_newfstatat, sweep->directory, ledger, &(struct stat){ 0 }, 0) == -ENOENT)
		os_call(SYS_unlinkat, sweep->directory, name, 0);
}

/* It opens the file once, because an exec may give the name to a live ledger at any moment. */
static void examine(struct sweep *sweep, const char *name)
{
	if (directory_name_pid(name) < 0) {
		examine_scan(sweep, name);
		return;
	}
	int fd = os_open(sweep->directory, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		return;
	examine_file(sweep, name, fd);
	os_close(fd);
}

/* The first ledger is always kept, since it may be all that is left of a server. */
static void limit_bytes(const struct sweep *sweep, const struct kept_list *list,
			int64_t *total_bytes)
{
	for (int i = 0; i < list->count; i++) {
		if (*total_bytes && *total_bytes + list->ledgers[i].bytes > sweep->budget_bytes)
			remove_file(sweep, list->ledgers[i].name);
		else
			*total_bytes += list->ledgers[i].bytes;
	}
}

static void examine_all(struct sweep *sweep)
{
	char *entries = sweep->entries;
	long length;

	os_call(SYS_lseek, sweep->directory, 0, SEEK_SET);
	while ((length = os_call(SYS_getdents64, sweep->directory, entries,
				 sizeof(sweep->entries))) > 0) {
		for (long at = 0; at < length;) {
			unsigned short entry_bytes;

			examine(sweep, entries + at + offsetof(struct dirent64, d_name));
			memcpy(&entry_bytes, entries + at + offsetof(struct dirent64, d_reclen),
			       sizeof(entry_bytes));
			at += entry_bytes;
		}
	}
}

static int64_t share_bytes(const struct file_system *file_system)
{
	int64_t bytes = file_system->size_bytes / DEAD_SHARE_DIVISOR;

	return bytes < DEAD_BYTES_KEPT ? bytes : DEAD_BYTES_KEPT;
}

static bool one_start_in(int64_t starts)
{
	return starts <= 1 || os_clock_ns(CLOCK_MONOTONIC) / 1000 % starts == 0;
}

/* A sweep opens every entry, so in a larger directory fewer of the starting processes run one. */
static bool is_due(const struct stat *status, const struct file_system *file_system)
{
	bool is_in_memory = file_system->kind == FILE_SYSTEM_MEMORY;
	int64_t entries = status->st_size / ENTRY_BYTES, share = share_bytes(file_system);

	if (is_in_memory && entries == EMPTY_ENTRIES)
		return false;
	if (file_system->free_bytes < share || file_system->free_bytes < NO_ROOM_BYTES)
		return true;
	/*
	 * On a small file system, a few ledgers can exceed their share. Only on tmpfs does the
	 * directory's size give the number of entries.
	 */
	if (share < DEAD_BYTES_KEPT && file_system->size_bytes - file_system->free_bytes > share)
		return !is_in_memory || one_start_in(entries / 8);
	return entries > SWEPT_ABOVE_ENTRIES && one_start_in(entries / 4);
}

void sweep_if_due(int directory, const struct stat *status, const struct file_system *file_system,
		  const struct directory_listener *listener)
{
	/* The state is mapped, because a forked child may be on a small stack. */
	struct sweep *sweep = is_due(status, file_system) ? os_map(sizeof(*sweep)) : NULL;
	int64_t total_bytes = 0;

	if (!sweep)
		return;
	sweep->directory = directory;
	sweep->listener = listener;
	sweep->now_ns = os_clock_ns(CLOCK_REALTIME);
	sweep->budget_bytes =
		file_system->free_bytes < NO_ROOM_BYTES ? 0 : share_bytes(file_system);
	sweep->is_on_overlay = file_system->kind == FILE_SYSTEM_OVERLAY;
	for (int i = 0; i < KEPT_CLASSES; i++)
		sweep->lists[i].kept = kept_classes[i].kept;
	examine_all(sweep);
	for (int i = 0; i < KEPT_CLASSES; i++)
		limit_bytes(sweep, &sweep->lists[i], &total_bytes);
	os_unmap(sweep, sizeof(*sweep));
}
