#include "cli/target/ledger_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/target/complete.h"
#include "report/take.h"

enum { SPARE_BYTES = 1 << 20 };

static struct ledger_file *volatile mapped_files;

/* Opens the very same file, whatever has become of its name. */
static int reopen(int fd, int flags)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return open(path, flags | O_CLOEXEC | O_NONBLOCK);
}

int file_open_regular(int directory, const char *path, int flags, struct stat *status)
{
	int handle = openat(directory, path, O_PATH | O_CLOEXEC | flags), fd;

	if (handle < 0)
		return -errno;
	if (fstat(handle, status) == 0 && S_ISREG(status->st_mode)) {
		fd = reopen(handle, O_RDONLY);
		if (fd < 0 && errno == ENOENT) /* no /proc */
			fd = openat(directory, path, O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
		if (fd < 0)
			fd = -errno;
	} else {
		fd = S_ISDIR(status->st_mode) ? -EISDIR : -ESPIPE;
	}
	close(handle);
	return fd;
}

/*
 * The SIGBUS handler. It maps zeros over a file that shrank, so that the reader can finish and then
 * learn of it from ledger_file_shrank.
 */
static void replace_with_zeros(int number, siginfo_t *info, void *context)
{
	(void)context;
	for (struct ledger_file *file = mapped_files; file; file = file->next_mapped) {
		if (info->si_code <= 0 ||
		    (uintptr_t)info->si_addr - (uintptr_t)file->memory >= file->bytes)
			continue;
		file->faulted = true;
		if (mmap(file->memory, file->bytes, PROT_READ | PROT_WRITE,
			 MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
			 0) != MAP_FAILED)
			return;
	}
	signal(number, SIG_DFL);
	raise(number);
}

/* Room is left for growth, but the file's whole 256 MiB would soon exhaust `ulimit -v`. */
static size_t bytes_to_map(size_t file_bytes, ref used)
{
	size_t wanted = 2 * (size_t)used * LEDGER_UNIT_BYTES + SPARE_BYTES;

	return wanted < file_bytes ? wanted : file_bytes;
}

const char *ledger_file_map(struct ledger_file *file, int fd)
{
	struct sigaction action = { .sa_sigaction = replace_with_zeros, .sa_flags = SA_SIGINFO };
	struct stat status;
	ref used = 0;

	if (fstat(fd, &status) < 0 ||
	    pread(fd, &used, sizeof(used), offsetof(struct ledger_header, used)) < 0)
		return strerror(errno);
	size_t file_bytes = status.st_size < LEDGER_MAX_BYTES ? status.st_size : LEDGER_MAX_BYTES;
	size_t bytes = bytes_to_map(file_bytes, used);
	void *memory = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return bytes ? strerror(errno) : "it is empty";
	*file = (struct ledger_file){ fd, memory, bytes, file_bytes, .next_mapped = mapped_files };
	atomic_signal_fence(memory_order_seq_cst);
	mapped_files = file;
	sigaction(SIGBUS, &action, NULL);

	const char *problem = view_open(&file->view, memory, bytes);

	if (problem && ledger_file_shrank(file))
		problem = "the ledger is cut short";
	if (problem)
		ledger_file_unmap(file);
	return problem;
}

void ledger_file_unmap(struct ledger_file *file)
{
	struct ledger_file *volatile *link = &mapped_files;

	if (!file->memory)
		return;
	while (*link != file)
		link = &(*link)->next_mapped;
	*link = file->next_mapped;
	munmap(file->memory, file->bytes);
	file->memory = NULL;
}

bool ledger_file_make_writable(struct ledger_file *file)
{
	/* The library of format 1 would stall its program to serve a request. */
	if (file->view.header->version == 1) {
		errno = ENOTSUP;
		return false;
	}
	int fd = file->writable ? -1 : reopen(file->fd, O_RDWR);

	if (fd >= 0) {
		file->writable = mmap(file->memory, file->bytes, PROT_READ | PROT_WRITE,
				      MAP_FIXED | MAP_SHARED, fd, 0) != MAP_FAILED;
		close(fd);
	}
	return file->writable;
}

bool ledger_file_shrank(const struct ledger_file *file)
{
	struct stat status;

	/* The size is checked too, because truncation within a page raises no SIGBUS. */
	return file->faulted || fstat(file->fd, &status) < 0 ||
	       (size_t)status.st_size < file->file_bytes;
}

const char *ledger_file_follow(struct ledger_file *file)
{
	size_t bytes = bytes_to_map(file->file_bytes, file->view.header->used);

	if (bytes <= file->bytes)
		return NULL;
	void *memory = mremap(file->memory, file->bytes, bytes, MREMAP_MAYMOVE);

	if (memory == MAP_FAILED)
		return strerror(errno);
	file->memory = memory;
	file->bytes = bytes;
	/* The old address is gone, even if the header turns out to be damaged. */
	file->view = (struct ledger_view){ .header = memory };
	atomic_signal_fence(memory_order_seq_cst);
	return view_open(&file->view, memory, bytes);
}

static bool has_outgrown_mapping(const struct ledger_file *file)
{
	return file->bytes < file->file_bytes &&
	       (size_t)file->view.header->used * LEDGER_UNIT_BYTES > file->bytes;
}

const char *ledger_file_read(struct ledger_file *file, struct snapshot *snapshot,
			     enum snapshot_reason reason)
{
	const struct snapshot empty = *snapshot;
	const char *problem;

	/* Each further round at least doubles the mapping, so the loop ends. */
	while (!(problem = ledger_file_follow(file))) {
		problem = snapshot_take(snapshot, &file->view, reason);
		if (!has_outgrown_mapping(file))
			break;
		snapshot_release(snapshot);
		*snapshot = empty;
	}
	if (ledger_file_shrank(file))
		return "the file shrank while it was open";
	if (!problem)
		snapshot_complete(snapshot);
	return problem;
}
