#include "store/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/file.h>

#include "base/os.h"
#include "ledger/format.h"

enum { FILE_NAME_BYTES = 32, STAT_START_TIME_FIELD = 22 };

/* A file this young may be a ledger that is not locked yet. */
#define BIRTH_NS (10 * NS_PER_SECOND)

/* An exec drops the lock some time before the new program replaces the ledger. */
#define EXEC_NS (60 * NS_PER_SECOND)

int directory_open(const char *path, struct writer *why)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
	int fd = os_open(AT_FDCWD, path, flags);
	struct stat status;

	if (fd == -ENOENT) {
		long made = os_call(SYS_mkdirat, AT_FDCWD, path, 0700);

		fd = made < 0 && made != -EEXIST ? (int)made : os_open(AT_FDCWD, path, flags);
	}
	if (fd < 0) {
		writer_format(why, "cannot open %s: %s", path,
			      fd == -ENOTDIR || fd == -ELOOP ?
				      "it is a symbolic link or not a directory" :
				      os_error_text(fd));
		return -1;
	}
	if (os_fstat(fd, &status) < 0 || status.st_uid != (uid_t)os_call(SYS_geteuid))
		writer_format(why, "%s belongs to another user", path);
	else if (status.st_mode & (S_IWGRP | S_IWOTH))
		writer_format(why, "other users can write to %s", path);
	else
		return fd;
	os_close(fd);
	return -1;
}

static int64_t read_digits(const char **text)
{
	int64_t value = 0;

	for (; **text >= '0' && **text <= '9' && value < INT64_MAX / 100; ++*text)
		value = value * 10 + (**text - '0');
	return value;
}

int64_t directory_name_pid(const char *name)
{
	const char *rest = name;
	int64_t pid = read_digits(&rest);

	if (rest[0] == '.' && rest[1] >= '0' && rest[1] <= '9') {
		rest++;
		read_digits(&rest);
	}
	return pid && !strcmp(rest, LEDGER_SUFFIX) && strlen(name) < FILE_NAME_BYTES ? pid : -1;
}

bool directory_is_alive(int ledger_fd)
{
	if (os_call(SYS_flock, ledger_fd, LOCK_SH | LOCK_NB) < 0)
		return true;
	os_call(SYS_flock, ledger_fd, LOCK_UN);
	return false;
}

bool directory_pid_ran_at(int64_t pid, int64_t boot_ns)
{
	char path[FILE_NAME_BYTES] = "/proc/self/stat", text[512];

	if (pid)
		writer_print(path, sizeof(path), "/proc/%ld/stat", pid);
	os_read_file(path, text, sizeof(text));
	/* The second field is the command in brackets, and may hold anything. */
	const char *field = strrchr(text, ')');

	if (!field || !field[1] || field[2] == 'Z' || field[2] == 'X')
		return false;
	for (int number = 2; field && number < STAT_START_TIME_FIELD; number++)
		field = strchr(field + 1, ' ');
	if (!field++)
		return false;
	return read_digits(&field) * (NS_PER_SECOND / (int64_t)getauxval(AT_CLKTCK)) <= boot_ns;
}

struct dead_ledger {
	char name[FILE_NAME_BYTES];
	int64_t found_dead_ns, high_bytes, start_ns;
	int64_t bytes;
};

/* Nobody saw when they died, and the oldest start may be that of the server that matters. */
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
	struct dead_ledger ledgers[DEAD_MAJOR_KEPT + 1];
};

void directory_remove(int directory, const char *name, bool called_exec,
		      const struct directory_listener *listener)
{
	int fd = os_open(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	bool removed = os_call(SYS_unlinkat, directory, name, 0) == 0;

	if (fd < 0)
		return;
	if (removed)
		listener->on_remove(fd, called_exec, listener->context);
	os_close(fd);
}

struct sweep {
	int directory;
	const struct directory_listener *listener;
	int64_t now_ns;
	struct kept_list major, minor;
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
	/*
	 * Even a moment's shared lock would keep a process that is starting from getting its own.
	 */
	if (!header->start_ns &&
	    os_clock_ns(CLOCK_REALTIME) - status->st_mtime * NS_PER_SECOND <= BIRTH_NS)
		return false;
	return !directory_is_alive(fd);
}

/* Only for a while, since the pid in a dead container's ledger is that of a stranger here. */
static bool may_be_in_exec(const struct sweep *sweep, const char *name,
			   const struct ledger_header *header)
{
	return sweep->now_ns - header->found_dead_ns < EXEC_NS &&
	       directory_pid_ran_at(directory_name_pid(name), header->start_boot_ns);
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
	if (!header.found_dead_ns) {
		header.found_dead_ns = sweep->now_ns;
		os_call(SYS_pwrite64, fd, &header.found_dead_ns, sizeof(header.found_dead_ns),
			offsetof(struct ledger_header, found_dead_ns));
	}
	if (may_be_in_exec(sweep, name, &header))
		return;
	struct dead_ledger dead = { .found_dead_ns = header.found_dead_ns,
				    .high_bytes = header.high_bytes,
				    .start_ns = header.start_ns,
				    .bytes = status.st_blocks * 512 };

	memcpy(dead.name, name, strlen(name));
	keep_or_remove(sweep, header.high_bytes < MINOR_BELOW_BYTES ? &sweep->minor : &sweep->major,
		       &dead);
}

/* Through one descriptor, since an exec may give the name to a live ledger at any moment. */
static void examine(struct sweep *sweep, const char *name)
{
	if (directory_name_pid(name) < 0)
		return;
	int fd = os_open(sweep->directory, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		return;
	examine_file(sweep, name, fd);
	os_close(fd);
}

/* The newest always stays: it may be all that is left of a server. */
static void limit_bytes(const struct sweep *sweep, const struct kept_list *list,
			int64_t *total_bytes)
{
	for (int i = 0; i < list->count; i++) {
		if (*total_bytes && *total_bytes + list->ledgers[i].bytes > DEAD_BYTES_KEPT)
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

/* Its state is mapped, since a forked child may be on a small stack. */
void directory_sweep(int directory, const struct directory_listener *listener)
{
	struct sweep *sweep = os_map(sizeof(*sweep));
	int64_t total_bytes = 0;

	if (!sweep)
		return;
	sweep->directory = directory;
	sweep->listener = listener;
	sweep->now_ns = os_clock_ns(CLOCK_REALTIME);
	sweep->major.kept = DEAD_MAJOR_KEPT;
	sweep->minor.kept = DEAD_MINOR_KEPT;
	examine_all(sweep);
	limit_bytes(sweep, &sweep->major, &total_bytes);
	limit_bytes(sweep, &sweep->minor, &total_bytes);
	os_unmap(sweep, sizeof(*sweep));
}
