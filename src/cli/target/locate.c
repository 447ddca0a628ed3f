#include "cli/target/locate.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/options.h"
#include "cli/common/array.h"
#include "cli/common/same_file.h"
#include "cli/os/proc.h"
#include "cli/os/regions.h"
#include "cli/target/ledger_file.h"
#include "store/directory.h"
#include "store/file_system.h"
#include "store/lock_file.h"

#define DELETED_MARK " (deleted)"

struct search {
	int64_t pid;	       /* 0 for any */
	uint64_t directory_id; /* if not 0, only ledgers whose header has it are wanted */
	struct holders holders;
	struct stat *found_by_lock_file;
	size_t found_count;
	locate_visit_fn *visit;
	void *context;
};

/* The kernel has the pid as we see it. Returns the lock's holder, or NULL. */
static struct holder *take_pid_of_holder(const struct holders *holders, struct located *ledger)
{
	struct holder *holder =
		ledger->alive ? holders_find(holders, &ledger->status, ledger->pid) : NULL;

	if (holder)
		ledger->pid = holder->pid;
	return holder;
}

static enum file_system_kind kind_of_file_system(int fd)
{
	struct file_system file_system;

	file_system_of(fd, &file_system);
	return file_system.kind;
}

static bool is_locked(const struct located *ledger)
{
	return directory_is_alive(ledger->fd) ||
	       lock_file_is_held(&ledger->status, ledger->header.store.lock_key);
}

/* The lock file may be deleted or in another namespace, and the first release did not use it. */
static bool is_mapped_on_overlay(const struct located *ledger)
{
	struct located mapped;

	return kind_of_file_system(ledger->fd) == FILE_SYSTEM_OVERLAY &&
	       locate_has_ledger(ledger->pid, &mapped) &&
	       is_same_inode(&mapped.status, &ledger->status);
}

bool locate_is_in_use(const struct located *ledger)
{
	return is_locked(ledger) || is_mapped_on_overlay(ledger);
}

/* The lock must not be tested before this succeeds, or a starting process could fail to take it. */
static bool read_header(struct located *ledger)
{
	struct ledger_header *header = &ledger->header;

	memset(header, 0, sizeof(*header));
	if (pread(ledger->fd, header, sizeof(*header), 0) < 0 ||
	    memcmp(header->magic, LEDGER_MAGIC, sizeof(header->magic)) != 0)
		return false;
	ledger->pid = header->pid;
	return true;
}

static void find_out_if_alive(struct located *ledger)
{
	ledger->alive = ledger->header.state != LEDGER_EXITED && locate_is_in_use(ledger);
}

bool locate_describe(struct located *ledger)
{
	if (!read_header(ledger))
		return false;
	find_out_if_alive(ledger);
	struct holders holders = ledger->alive ? holders_read() : (struct holders){ 0 };

	take_pid_of_holder(&holders, ledger);
	free(holders.list);
	return true;
}

/* Returns 0 or an errno value. A ledger has no pid for its first moments. */
static int open_ledger(int directory, const char *name, int flags, struct located *ledger)
{
	ledger->fd = file_open_regular(directory, name, flags, &ledger->status);
	if (ledger->fd < 0)
		return -ledger->fd;
	if (read_header(ledger) && ledger->pid)
		return 0;
	close(ledger->fd);
	return ENOENT;
}

bool locate_file(const char *path, const struct holders *holders, struct located *ledger)
{
	snprintf(ledger->path, sizeof(ledger->path), "%s", path);
	if (open_ledger(AT_FDCWD, path, 0, ledger))
		return false;
	find_out_if_alive(ledger);
	take_pid_of_holder(holders, ledger);
	return true;
}

/*
 * Tries three paths. The plain one works even after a chroot, and root/ works in another mount
 * namespace. map_files needs privilege, but reaches any file, even a deleted one.
 */
static int open_mapping(const char *task, const char *range, const char *path, ino_t inode,
			struct located *ledger)
{
	const char *const ways[][3] = { { "", "", path },
					{ task, "/root", path },
					{ task, "/map_files/", range } };
	int result = ENOENT;

	for (size_t i = 0; i < ARRAY_LENGTH(ways); i++) {
		snprintf(ledger->path, sizeof(ledger->path), "%s%s%s", ways[i][0], ways[i][1],
			 ways[i][2]);
		int error = open_ledger(AT_FDCWD, ledger->path, 0, ledger);

		ledger->alive = !error && ledger->status.st_ino == inode &&
				ledger->header.state != LEDGER_EXITED &&
				(directory_is_alive(ledger->fd) ||
				 kind_of_file_system(ledger->fd) == FILE_SYSTEM_OVERLAY);
		if (ledger->alive)
			return 0;
		if (!error)
			close(ledger->fd);
		else if (error == EACCES && ways[i][2] == path)
			result = EACCES;
	}
	return result;
}

static int open_region(const char *task, const struct region *region, struct located *ledger)
{
	char range[64], path[PATH_MAX];

	if (region->kind != REGION_HEAPLEDGER || !region->is_writable || !region->is_shared ||
	    region->offset)
		return ENOENT;
	snprintf(path, sizeof(path), "%s", region->name);
	char *deleted = strstr(basename(path), DELETED_MARK);

	if (deleted)
		*deleted = '\0';
	if (directory_name_pid(basename(path)) < 0)
		return ENOENT;
	snprintf(range, sizeof(range), "%lx-%lx", region->start, region->end);
	int error = open_mapping(task, range, path, region->inode, ledger);

	return error && deleted ? ESTALE : error;
}

/* ESRCH if the thread has exited, and so has no mappings. */
static int search_maps(int64_t thread_id, int64_t own_pid, struct located *ledger)
{
	char task[32];

	snprintf(task, sizeof(task), "/proc/%ld", thread_id);
	int fd = open(task, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? ESRCH : EACCES;
	struct regions regions = regions_read(fd, false);
	int result = regions.count ? ENOENT : regions.is_forbidden ? EACCES : ESRCH;

	for (size_t i = 0; result && i < regions.count; i++) {
		int error = open_region(task, &regions.list[i], ledger);

		/* It may be a reader, such as `top`, that has another process's ledger mapped. */
		if (!error && ledger->pid != own_pid)
			close(ledger->fd);
		else if (error != ENOENT)
			result = error;
	}
	free(regions.list);
	close(fd);
	return result;
}

int locate_running(int64_t pid, struct located *ledger)
{
	int64_t own_pid = proc_own_pid(pid);
	int result = own_pid ? search_maps(pid, own_pid, ledger) : ESRCH;
	/* The first thread's maps are enough, unless main has called pthread_exit. */
	struct pid_list threads = result == ESRCH ? proc_threads(pid) : (struct pid_list){ 0 };

	for (size_t i = 1; result == ESRCH && i < threads.count; i++)
		result = search_maps(threads.pids[i], own_pid, ledger);
	free(threads.pids);
	ledger->pid = pid;
	return result;
}

bool locate_has_ledger(int64_t pid, struct located *ledger)
{
	if (locate_running(pid, ledger))
		return false;
	close(ledger->fd);
	return true;
}

static bool was_found_by_lock_file(const struct search *search, const struct located *ledger)
{
	for (size_t i = 0; i < search->found_count; i++)
		if (is_same_inode(&search->found_by_lock_file[i], &ledger->status))
			return true;
	return false;
}

static void offer(struct search *search, struct located *ledger)
{
	struct holder *holder = take_pid_of_holder(&search->holders, ledger);

	if ((search->pid && ledger->pid != search->pid) || (holder && holder->visited) ||
	    (search->directory_id && ledger->header.store.directory_id != search->directory_id) ||
	    was_found_by_lock_file(search, ledger)) {
		close(ledger->fd);
		return;
	}
	if (holder)
		holder->visited = true;
	search->visit(ledger, search->context);
}

/* As in the library, a directory counts only if nobody but its owner can have put a file there. */
static void search_directory(struct search *search, const char *path, bool is_default)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	const struct dirent *entry;
	struct located ledger;
	struct stat status;

	if (fd < 0)
		return;
	DIR *directory = cli_must(fdopendir(fd));
	bool trusted = fstat(fd, &status) == 0 && !(status.st_mode & (S_IWGRP | S_IWOTH));

	/* A directory that a user made as root of a user namespace has uid 0 in its name. */
	if (trusted && is_default)
		trusted =
			status.st_uid == directory_default_uid(path) || status.st_uid == geteuid();
	while (trusted && (entry = readdir(directory))) {
		int64_t pid = directory_name_pid(entry->d_name);

		if (pid < 0 || (search->pid && pid != search->pid) ||
		    open_ledger(fd, entry->d_name, O_NOFOLLOW, &ledger))
			continue;
		snprintf(ledger.path, sizeof(ledger.path), "%s/%s", path, entry->d_name);
		find_out_if_alive(&ledger);
		offer(search, &ledger);
	}
	closedir(directory);
}

static void search_default_directories(struct search *search, const char *except)
{
	glob_t found = { 0 };

	glob(DEFAULT_DIRECTORIES, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (!except || !is_same_file(except, found.gl_pathv[i]))
			search_directory(search, found.gl_pathv[i], true);
	globfree(&found);
}

const char *locate_given_directory(void)
{
	static struct options options;
	const char *value = getenv(OPTION_PREFIX "DIR");

	options_init(&options, NULL);
	for (size_t i = 0; value && i < OPTION_COUNT; i++)
		if (!strcmp(option_specs[i].variable, OPTION_PREFIX "DIR"))
			options_set(&options, &option_specs[i], value);
	return options.directory == DIRECTORY_GIVEN ? options.directory_path : NULL;
}

const char *locate_closed_directory(void)
{
	const char *given = locate_given_directory();

	return given && access(given, R_OK | X_OK) != 0 && errno == EACCES ? given : NULL;
}

void locate_in_directories(int64_t pid, locate_visit_fn *visit, void *context)
{
	struct search search = {
		.pid = pid, .holders = holders_read(), .visit = visit, .context = context
	};
	const char *given = locate_given_directory();

	if (given)
		search_directory(&search, given, false);
	search_default_directories(&search, given);
	free(search.holders.list);
}

/* Only processes that hold a lock are asked, so that most processes' mappings are not read. */
static void search_holders(struct search *search)
{
	struct located ledger;

	for (size_t i = 0; i < search->holders.count; i++) {
		const struct holder *holder = &search->holders.list[i];

		if (holder->visited || locate_running(holder->pid, &ledger))
			continue;
		if (holder->is_shared ? !ledger.header.store.lock_key :
					ledger.status.st_ino != holder->inode) {
			close(ledger.fd);
			continue;
		}
		offer(search, &ledger);
		if (!ledger.header.store.lock_key)
			continue;
		array_add(search->found_by_lock_file, search->found_count, ledger.status);
	}
}

/* The directory's id if the library keeps its ledgers or their locks elsewhere; otherwise 0. */
static uint64_t id_to_search_for(const char *directory)
{
	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return 0;
	enum file_system_kind kind = kind_of_file_system(fd);
	bool is_needed =
		kind != FILE_SYSTEM_MEMORY && kind != FILE_SYSTEM_EXT4 && fstat(fd, &status) == 0;

	close(fd);
	return is_needed ? directory_id(&status) : 0;
}

static void search_all(struct holders holders, locate_visit_fn *visit, void *context)
{
	const char *given = locate_given_directory();
	struct search search = { .directory_id = given ? id_to_search_for(given) : 0,
				 .holders = holders,
				 .visit = visit,
				 .context = context };

	if (!given || search.directory_id) {
		search_default_directories(&search, given);
		search_holders(&search);
	}
	search.directory_id = 0;
	if (given)
		search_directory(&search, given, false);
	free(search.holders.list);
	free(search.found_by_lock_file);
}

void locate_all(locate_visit_fn *visit, void *context)
{
	search_all(holders_read(), visit, context);
}

void locate_ended(locate_visit_fn *visit, void *context)
{
	search_all((struct holders){ 0 }, visit, context);
}
