#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/os.h"
#include "count/create.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
	/* What a small program needs, so that one call serves. */
	FIRST_WRITABLE_BYTES = 12 << 10,
	NAME_TRIES = 1000,
	/* tmpfs gives a directory this much size for each entry. */
	ENTRY_BYTES = 20,
};

/* Touching a hole in a file on a full file system is SIGBUS; asking the kernel is an error. */
static bool populate(char *start, size_t bytes)
{
	long result = os_call(SYS_madvise, start, bytes, MADV_POPULATE_WRITE);

	if (result != -EINVAL)
		return result == 0;
	/* Before Linux 5.14, have the kernel write to each page. */
	for (char *page = start; page < start + bytes; page += os_page_bytes()) {
		if (os_call(SYS_clock_gettime, CLOCK_MONOTONIC, page) < 0)
			return false;
		memset(page, 0, sizeof(struct timespec));
	}
	return true;
}

/* Growing the spare page at the end of a mapping maps more of its file, without a descriptor. */
static bool map_segment(struct store *store)
{
	size_t bytes = store->mapped_bytes;
	long address = os_call(SYS_mremap, store->next_page, os_page_bytes(),
			       bytes + os_page_bytes(), MREMAP_MAYMOVE);

	if (address < 0)
		return false;
	store->ledger.view.origins[segment_of(bytes)] = (uintptr_t)address - bytes;
	store->next_page = (char *)address + bytes;
	store->writable_bytes = bytes;
	store->mapped_bytes = 2 * bytes;
	return true;
}

static bool grow(struct ledger *ledger, size_t end_bytes)
{
	struct store *store = (struct store *)ledger;

	if (end_bytes <= store->writable_bytes)
		return true;
	if (end_bytes > store->mapped_bytes && !map_segment(store))
		return false;
	size_t start = store->writable_bytes, end = ROUND_UP(end_bytes, os_page_bytes());

	if (store->path[0] &&
	    !populate(ledger_at(ledger, (ref)(start / LEDGER_UNIT_BYTES)), end - start))
		return false;
	store->writable_bytes = end;
	return true;
}

static size_t first_mapping_bytes(void)
{
	return FIRST_SEGMENT_BYTES + os_page_bytes();
}

static bool start_ledger(struct store *store, char *memory, int64_t precision_bytes)
{
	store->mapped_bytes = FIRST_SEGMENT_BYTES;
	store->writable_bytes = ROUND_UP(FIRST_WRITABLE_BYTES, os_page_bytes());
	store->next_page = memory + FIRST_SEGMENT_BYTES;
	if ((!store->path[0] || populate(memory, store->writable_bytes)) &&
	    ledger_create(&store->ledger, memory, grow, precision_bytes)) {
		store->ledger.view.header->start_ns = os_clock_ns(CLOCK_REALTIME);
		store->ledger.view.header->start_boot_ns = os_clock_ns(CLOCK_BOOTTIME);
		return true;
	}
	os_unmap(memory, first_mapping_bytes());
	return false;
}

bool store_create_private(struct store *store, int64_t precision_bytes)
{
	char *memory = os_map(first_mapping_bytes());

	store->path[0] = '\0';
	return memory && start_ledger(store, memory, precision_bytes);
}

/* Whether the file is what this process left behind when it called exec, or is finished with. */
static bool is_obsolete(int directory, const char *name)
{
	struct ledger_header header = { 0 };
	int fd = os_open(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		return false;
	os_call(SYS_pread64, fd, &header, sizeof(header), 0);
	bool dead = header.start_ns && !directory_is_alive(fd);
	/* Both clocks agree on the ledger's age unless it is from before a reboot. */
	int64_t drift_ns = (os_clock_ns(CLOCK_REALTIME) - header.start_ns) -
			   (os_clock_ns(CLOCK_BOOTTIME) - header.start_boot_ns);

	os_close(fd);
	return dead &&
	       (header.state == LEDGER_EXITED ||
		(drift_ns < NS_PER_SECOND && directory_pid_ran_at(0, header.start_boot_ns)));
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

/* Returns 0 or a negative errno value. */
static long map_file(struct store *store, int fd, int64_t precision_bytes)
{
	struct stat status;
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
	return start_ledger(store, (char *)result, precision_bytes) ? 0 : -ENOSPC;
}

/* Sweeps when there may be too many dead. The fuller the directory, the fewer starts pay for it. */
static void sweep_now_and_then(int directory, const struct directory_listener *listener)
{
	const int64_t kept = DEAD_MAJOR_KEPT + DEAD_MINOR_KEPT;
	struct stat status;

	os_fstat(directory, &status);
	int64_t entries = status.st_size / ENTRY_BYTES;

	if (entries > kept && os_clock_ns(CLOCK_MONOTONIC) / 1000 % (entries / 4) == 0)
		directory_sweep(directory, listener);
}

bool store_create_file(struct store *store, int64_t precision_bytes, const char *directory_path,
		       int64_t pid, const struct directory_listener *listener, struct writer *why)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	char name[32];

	/* Passing the limit is SIGXFSZ. */
	os_call(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
	if (limit.rlim_cur < LEDGER_MAX_BYTES) {
		writer_text(why, "RLIMIT_FSIZE is below the 256 MiB of its sparse file");
		return false;
	}
	int directory = directory_open(directory_path, why);

	if (directory < 0)
		return false;
	sweep_now_and_then(directory, listener);
	int fd = create_file(directory, pid, name, sizeof(name), listener);
	long error = fd;

	if (fd >= 0) {
		writer_print(store->path, sizeof(store->path), "%s/%s", directory_path, name);
		error = map_file(store, fd, precision_bytes);
		if (error)
			os_call(SYS_unlinkat, directory, name, 0);
		os_close(fd);
	}
	os_close(directory);
	if (error)
		writer_format(why, "cannot make a file in %s: %s", directory_path,
			      os_error_text(error));
	return !error;
}

void store_remove_file(const struct store *store)
{
	struct stat status = { 0 };

	/* After a chroot, the path may be somebody else's file. */
	if (store->path[0] &&
	    os_call(SYS_newfstatat, AT_FDCWD, store->path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    status.st_dev == store->device && status.st_ino == store->inode)
		os_call(SYS_unlinkat, AT_FDCWD, store->path, 0);
}
