#include "cli/target/ledger_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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

/* Zeros take the place of a file that shrank, so its reader runs to the end and is told then. */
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

const char *ledger_file_map(struct ledger_file *file, int fd)
{
	struct sigaction action = { .sa_sigaction = replace_with_zeros, .sa_flags = SA_SIGINFO };
	struct stat status;

	if (fstat(fd, &status) < 0)
		return strerror(errno);
	size_t bytes = status.st_size < LEDGER_MAX_BYTES ? status.st_size : LEDGER_MAX_BYTES;
	void *memory = mmap(NULL, bytes, PROT_READ, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return bytes ? strerror(errno) : "it is empty";
	*file = (struct ledger_file){ fd, memory, bytes, .next_mapped = mapped_files };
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

	/* A cut within a page raises no signal. */
	return file->faulted || fstat(file->fd, &status) < 0 ||
	       (size_t)status.st_size < file->bytes;
}
