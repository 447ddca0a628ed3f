#include "base/append.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "base/os.h"

/* If a reader takes nothing for this long, the rest is dropped, so that the program can go on. */
enum { TIMEOUT_SECONDS = 2 };

/* A file gets one write, so that the lines of several processes do not mix. */
static long write_all(int fd, const struct writer *text, size_t *done)
{
	struct stat status;
	bool is_file = os_fstat(fd, &status) == 0 && S_ISREG(status.st_mode);

	for (*done = 0; *done < text->length;) {
		struct pollfd ready = { .fd = fd, .events = POLLOUT };
		struct timespec timeout = { .tv_sec = TIMEOUT_SECONDS };
		size_t left = text->length - *done;

		if (!is_file && os_call(SYS_ppoll, &ready, 1, &timeout) == 0)
			return -ETIMEDOUT;
		long written = os_call(SYS_write, fd, text->text + *done,
				       is_file || left < PIPE_BUF ? left : PIPE_BUF);

		if (written <= 0)
			return written ? written : -EIO;
		*done += (size_t)written;
	}
	return 0;
}

long append_to_descriptor(int fd, const struct writer *text)
{
	size_t written;

	return write_all(fd, text, &written);
}

/* Truncates a failed write, because half a line of JSON would spoil the next summary too. */
static void undo_partial_write(int fd, size_t written)
{
	long end = os_call(SYS_lseek, fd, 0, SEEK_CUR);
	struct stat now;

	/* If another process has appended since, truncating would cut its text. */
	if (os_fstat(fd, &now) == 0 && now.st_size == end)
		os_call(SYS_ftruncate, fd, end - written);
}

long append_to_file(const char *path, bool create, const struct writer *text)
{
	int fd = os_open(AT_FDCWD, path, O_WRONLY | O_APPEND | O_NONBLOCK | (create ? O_CREAT : 0));

	if (fd < 0)
		return fd;
	size_t written;
	long error = write_all(fd, text, &written);

	if (error && written)
		undo_partial_write(fd, written);
	os_close(fd);
	return error;
}
