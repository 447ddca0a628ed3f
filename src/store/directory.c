#include "store/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/os.h"
#include "base/proc_stat.h"

int directory_open_status(const char *path, struct stat *status, struct writer *why)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
	int fd = os_open(AT_FDCWD, path, flags);
	bool is_taken = fd == -EACCES;

	if (fd == -ENOENT) {
		long made = os_call(SYS_mkdirat, AT_FDCWD, path, 0700);

		fd = made < 0 && made != -EEXIST ? (int)made : os_open(AT_FDCWD, path, flags);
	}
	if (fd < 0) {
		bool is_other_kind = fd == -ENOTDIR || fd == -ELOOP;

		writer_format(why, "cannot open %s: %s", path,
			      is_other_kind ? "it is a symbolic link or not a directory" :
					      os_error_text(fd));
		return is_taken || is_other_kind ? -EEXIST : fd;
	}
	bool is_own = os_fstat(fd, status) == 0 && status->st_uid == (uid_t)os_call(SYS_geteuid);

	if (is_own && !(status->st_mode & (S_IWGRP | S_IWOTH)))
		return fd;
	writer_format(why, is_own ? "other users can write to %s" : "%s belongs to another user",
		      path);
	os_close(fd);
	return is_own ? -EPERM : -EEXIST;
}

int directory_open(const char *path, struct writer *why)
{
	struct stat status;
	int fd = directory_open_status(path, &status, why);

	return fd < 0 ? -1 : fd;
}

static int64_t read_digits(const char **text)
{
	int64_t value = 0;

	for (; **text >= '0' && **text <= '9' && value < INT64_MAX / 100; ++*text)
		value = value * 10 + (**text - '0');
	return value;
}

/* Reads N or N.M, and returns N. */
static int64_t read_numbered_name(const char **text)
{
	int64_t number = read_digits(text);

	if ((*text)[0] == '.' && (*text)[1] >= '0' && (*text)[1] <= '9') {
		++*text;
		read_digits(text);
	}
	return number;
}

int64_t directory_default_uid(const char *path)
{
	const char *prefix = strstr(path, OPTION_DIRECTORY_PREFIX) ? OPTION_DIRECTORY_PREFIX :
								     OPTION_LOGIN_DIRECTORY_PREFIX;
	size_t length = strlen(prefix);

	if (strncmp(path, prefix, length) != 0)
		return -1;
	const char *rest = path + length;
	int64_t uid = read_numbered_name(&rest);

	return *rest || path[length] < '0' ? -1 : uid;
}

int64_t directory_name_pid(const char *name)
{
	const char *rest = name;
	int64_t pid = read_numbered_name(&rest);

	return pid && !strcmp(rest, LEDGER_SUFFIX) && strlen(name) < LEDGER_NAME_BYTES ? pid : -1;
}

bool directory_is_alive(int fd)
{
	if (os_call(SYS_flock, fd, LOCK_SH | LOCK_NB) < 0)
		return true;
	os_call(SYS_flock, fd, LOCK_UN);
	return false;
}

bool directory_pid_ran_at(int64_t pid, int64_t boot_ns)
{
	struct proc_stat stat;

	return proc_stat_read(pid, &stat) && !stat.is_zombie && stat.start_boot_ns <= boot_ns;
}

bool directory_pid_predates(int64_t pid, const struct ledger_header *header)
{
	/* Both clocks agree on the ledger's age unless it is from before a reboot. */
	int64_t drift_ns = (os_clock_ns(CLOCK_REALTIME) - header->start_ns) -
			   (os_clock_ns(CLOCK_BOOTTIME) - header->start_boot_ns);

	return drift_ns < NS_PER_SECOND && directory_pid_ran_at(pid, header->start_boot_ns);
}

void directory_remove(int directory, const char *name, bool called_exec,
		      const struct directory_listener *listener)
{
	int fd = os_open(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	bool removed = os_call(SYS_unlinkat, directory, name, 0) == 0;
	char scan[LEDGER_NAME_BYTES + sizeof(SCAN_SUFFIX)];

	if (removed && writer_print(scan, sizeof(scan), "%s" SCAN_SUFFIX, name))
		os_call(SYS_unlinkat, directory, scan, 0);
	if (fd < 0)
		return;
	if (removed)
		listener->on_remove(fd, called_exec, listener->context);
	os_close(fd);
}
