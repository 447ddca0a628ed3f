#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/os.h"
#include "count/create.h"
#include "ledger/note.h"
#include "store/lock_file.h"
#include "store/sweep.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
	/* A small program needs no more, so it populates its ledger with one call. */
	FIRST_WRITABLE_BYTES = 12 << 10,
	LARGE_LEDGER_BYTES = 1 << 20,
	LARGE_STEP_BYTES = FIRST_SEGMENT_BYTES,
	NAME_TRIES = 1000,
	DIRECTORY_TRIES = 16,
};

/*
 * Allocates the pages with a system call, which fails on a full file system. Just touching them
 * would raise SIGBUS there.
 */
static bool populate(char *start, size_t bytes)
{
	long result = os_call(SYS_madvise, start, bytes, MADV_POPULATE_WRITE);

	if (result != -EINVAL)
		return result == 0;
	/* Before Linux 5.14, the kernel is made to add 0 to a word of each page. */
	for (char *page = start; page < start + bytes; page += os_page_bytes())
		if (os_call(SYS_futex, page, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
			    FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) < 0)
			return false;
	return true;
}

/*
 * Each mapping of the file has a spare page at its end. An mremap of 0 bytes from there maps more
 * of the file without a descriptor, and any number of threads may try that at once.
 */
static long map_more_of_file(struct store *store, size_t start)
{
	uintptr_t page = store->ledger.view.origins[segment_of(start - 1)] + start;
	size_t bytes = start + os_page_bytes();
	long address = os_call(SYS_mremap, page, 0, bytes, MREMAP_MAYMOVE);

	/* qemu and valgrind refuse that, so there one thread moves the spare page itself. */
	if (address < 0 && counter_raise(&store->moved_page_bytes, (int64_t)start)) {
		address = os_call(SYS_mremap, page, os_page_bytes(), bytes, MREMAP_MAYMOVE);
		if (address < 0)
			store->moved_page_bytes = 0;
	}
	return address;
}

static bool map_segment(struct store *store, size_t start)
{
	_Atomic uintptr_t *origin = &store->ledger.view.origins[segment_of(start)];
	size_t bytes = start + os_page_bytes();

	if (*origin)
		return true;
	long address = store->path[0] ? map_more_of_file(store, start) : (long)os_map(bytes);

	if (address > 0 &&
	    !atomic_compare_exchange_strong(origin, &(uintptr_t){ 0 }, (uintptr_t)address - start))
		os_unmap((void *)address, bytes);
	return *origin;
}

static bool grow(struct ledger *ledger, size_t end_bytes)
{
	struct store *store = (struct store *)ledger;
	size_t start = (size_t)store->writable_bytes, end = ROUND_UP(end_bytes, os_page_bytes());
	unsigned segment = segment_of(end_bytes - 1);

	if (end_bytes <= start)
		return true;
	/* A large ledger grows in larger steps, which take fewer system calls. */
	end = ROUND_UP(end, start < LARGE_LEDGER_BYTES ? 1 : LARGE_STEP_BYTES);
	if (segment && !map_segment(store, segment_start(segment)))
		return false;
	start = start > segment_start(segment) ? start : segment_start(segment);
	if (store->path[0] &&
	    !populate(ledger_at(ledger, (ref)(start / LEDGER_UNIT_BYTES)), end - start))
		return false;
	counter_raise(&store->writable_bytes, (int64_t)end);
	return true;
}

static size_t first_mapping_bytes(void)
{
	return FIRST_SEGMENT_BYTES + os_page_bytes();
}

static bool start_ledger(struct store *store, char *memory, int64_t precision_bytes,
			 struct store_fields fields)
{
	store->moved_page_bytes = 0;
	store->writable_bytes = (int64_t)ROUND_UP(FIRST_WRITABLE_BYTES, os_page_bytes());
	if (!store->path[0] || populate(memory, (size_t)store->writable_bytes)) {
		struct ledger_header *header = (struct ledger_header *)memory;

		header->store = fields;
		if (ledger_create(&store->ledger, memory, grow, precision_bytes)) {
			header->start_ns = os_clock_ns(CLOCK_REALTIME);
			header->start_boot_ns = os_clock_ns(CLOCK_BOOTTIME);
			return true;
		}
	}
	os_unmap(memory, first_mapping_bytes());
	return false;
}

bool store_create_private(struct store *store, int64_t precision_bytes)
{
	char *memory = os_map(first_mapping_bytes());

	store->path[0] = '\0';
	return memory && start_ledger(store, memory, precision_bytes, (struct store_fields){ 0 });
}

/*
 * Whether the file is the ledger of a process that exited, or of this one before it called exec. It
 * is not inlined, so that its copy of the header is not on a small stack during a sweep.
 */
static NOINLINE bool is_obsolete(int directory, const char *name)
{
	struct ledger_header header = { 0 };
	int fd = os_open(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;

	if (fd < 0)
		return false;
	os_call(SYS_pread64, fd, &header, sizeof(header), 0);
	bool dead = header.start_ns && !directory_is_alive(fd);

	if (dead && header.store.lock_key && os_fstat(fd, &status) == 0)
		dead = !lock_file_is_held(&status, header.store.lock_key);
	os_close(fd);
	return dead && (header.state == LEDGER_EXITED || directory_pid_predates(0, &header));
}

static int create_file(int directory, int64_t pid, char *name, size_t capacity,
		       const struct directory_listener *listener)
{
	const int flags = O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW;
	int fd = -EEXIST;

	for (int try = 0; fd == -EEXIST && try < NAME_TRIES; try++) {
		if (try)
			writer_print(name, capacity, "%ld.%d" LEDGER_SUFFIX, pid, try);
		else
			writer_print(name, capacity, "%ld" LEDGER_SUFFIX, pid);
		fd = os_open(directory, name, flags);
		if (fd == -EEXIST && is_obsolete(directory, name)) {
			directory_remove(directory, name, true, listener);
			fd = os_open(directory, name, flags);
		}
	}
	return fd;
}

/* What store_create_file was asked for, and what it has found out. */
struct creation {
	struct store *store;
	int64_t precision_bytes;
	int64_t pid;
	const struct directory_listener *listener;
	struct writer *why;
	struct store_fields fields;
};

/* The error for a file system that might raise SIGBUS. No call that is made here fails with it. */
#define UNSAFE_FILE_SYSTEM (-EMEDIUMTYPE)

/* Returns 0 or a negative errno value, as do the functions below. */
static long map_file(struct creation *creation, int fd, bool is_on_overlay)
{
	struct store *store = creation->store;
	struct stat status;

	if (is_on_overlay && !file_system_has_ext4_below(fd))
		return UNSAFE_FILE_SYSTEM;
	long result = os_call(SYS_flock, fd, LOCK_EX | LOCK_NB);

	if (!result)
		result = os_call(SYS_ftruncate, fd, LEDGER_MAX_BYTES);
	if (!result)
		result = os_fstat(fd, &status);
	if (result)
		return result;
	store->device = status.st_dev;
	store->inode = status.st_ino;
	result = os_call(SYS_mmap, NULL, first_mapping_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED,
			 fd, 0);
	if (result < 0)
		return result;
	/* A child that kept the mapping would keep the lock, and make a dead parent look alive. */
	os_call(SYS_madvise, result, first_mapping_bytes(), MADV_DONTFORK);
	if (is_on_overlay)
		creation->fields.lock_key = lock_file_take(&status);
	return start_ledger(store, (char *)result, creation->precision_bytes, creation->fields) ?
		       0 :
		       -ENOSPC;
}

static long add_ledger(struct creation *creation, int directory, const struct stat *status,
		       const char *path)
{
	struct file_system file_system;
	char name[LEDGER_NAME_BYTES];
	long error = file_system_of(directory, &file_system);

	if (error)
		return error;
	if (file_system.kind == FILE_SYSTEM_OTHER || file_system.kind == FILE_SYSTEM_OVERLAY)
		creation->fields.directory_id = directory_id(status);
	if (file_system.kind == FILE_SYSTEM_OTHER)
		return UNSAFE_FILE_SYSTEM;
	sweep_if_due(directory, status, &file_system, creation->listener);
	int fd = create_file(directory, creation->pid, name, sizeof(name), creation->listener);

	if (fd < 0)
		return fd;
	writer_print(creation->store->path, sizeof(creation->store->path), "%s/%s", path, name);
	error = map_file(creation, fd, file_system.kind == FILE_SYSTEM_OVERLAY);
	if (error)
		os_call(SYS_unlinkat, directory, name, 0);
	os_close(fd);
	return error;
}

static long create_in(struct creation *creation, const char *path)
{
	struct stat status;
	int directory = directory_open_status(path, &status, creation->why);

	if (directory < 0)
		return directory;
	long error = add_ledger(creation, directory, &status, path);

	os_close(directory);
	if (error == UNSAFE_FILE_SYSTEM)
		writer_format(
			creation->why,
			"%s is on neither tmpfs nor ext4, so a full disk could end the program",
			path);
	else if (error)
		writer_format(creation->why, "cannot make a file in %s: %s", path,
			      os_error_text(error));
	return error;
}

/*
 * Another user may own the directory's name: anybody can create it in /dev/shm, and root in a user
 * namespace uses root's name by accident. So this tries numbered names too.
 */
static long create_in_default(struct creation *creation, const char *prefix, int64_t uid)
{
	char path[DEFAULT_DIRECTORY_BYTES];
	struct writer *why = creation->why, unwritten = *why;
	long error = -EEXIST;

	for (int try = 0; error == -EEXIST && try < DIRECTORY_TRIES; try++) {
		*why = unwritten;
		why->text[why->length] = '\0';
		if (try)
			writer_print(path, sizeof(path), "%s%ld.%d", prefix, uid, try);
		else
			writer_print(path, sizeof(path), "%s%ld", prefix, uid);
		error = create_in(creation, path);
	}
	return error;
}

/* The command finds the ledger by its directory_id, as if it were in the directory asked for. */
static long create_elsewhere(struct creation *creation)
{
	struct writer *why = creation->why;

	writer_text(why, "; ");
	long error = create_in_default(creation, OPTION_DIRECTORY_PREFIX, os_call(SYS_geteuid));

	if (error)
		return error;
	writer_format(why, "the ledger is %s instead", creation->store->path);
	note_set(&creation->store->ledger, NOTE_WARNING, "directory", why->text);
	return 0;
}

/* /tmp may be full, or on a file system that copies on write. That is worth no warning. */
static bool create_for_login(struct creation creation, int64_t uid)
{
	char unwanted[8];
	struct writer why = writer_fixed(unwanted, sizeof(unwanted));

	creation.why = &why;
	return !create_in_default(&creation, OPTION_LOGIN_DIRECTORY_PREFIX, uid);
}

bool store_create_file(struct store *store, int64_t precision_bytes, const char *directory,
		       int64_t pid, const struct directory_listener *listener, struct writer *why)
{
	struct creation creation = { store, precision_bytes, pid, listener, why, { 0 } };
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	int64_t uid = directory_default_uid(directory);

	/* Passing the limit raises SIGXFSZ. */
	os_call(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
	if (limit.rlim_cur < LEDGER_MAX_BYTES) {
		writer_text(why, "RLIMIT_FSIZE is below the 256 MiB of its sparse file");
		return false;
	}
	if (uid >= 0 && !strchr(directory, '.'))
		return (strstr(directory, OPTION_LOGIN_DIRECTORY_PREFIX) &&
			create_for_login(creation, uid)) ||
		       !create_in_default(&creation, OPTION_DIRECTORY_PREFIX, uid);
	long error = create_in(&creation, directory);

	return !(error == UNSAFE_FILE_SYSTEM ? create_elsewhere(&creation) : error);
}

void store_remove_file(const struct store *store)
{
	struct stat status = { 0 };
	char scan[sizeof(store->path) + sizeof(SCAN_SUFFIX)];

	/* After a chroot, the path may be somebody else's file. */
	if (store->path[0] &&
	    os_call(SYS_newfstatat, AT_FDCWD, store->path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    status.st_dev == store->device && status.st_ino == store->inode) {
		os_call(SYS_unlinkat, AT_FDCWD, store->path, 0);
		writer_print(scan, sizeof(scan), "%s" SCAN_SUFFIX, store->path);
		os_call(SYS_unlinkat, AT_FDCWD, scan, 0);
	}
}
