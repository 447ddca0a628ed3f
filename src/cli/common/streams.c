#include "cli/common/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/common/same_file.h"

/*
 * Keeps a file of ours from getting the number of a closed stream. /dev/null is opened in the wrong
 * direction, so using the stream still fails, and it closes at exec.
 */
static void fill_if_closed(int fd)
{
	if (fcntl(fd, F_GETFD) < 0)
		open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

/* Any process that shares stderr may have made it non-blocking, as node does. */
static ssize_t write_blocking(void *unused, const char *text, size_t length)
{
	size_t done = 0;

	(void)unused;
	while (done < length) {
		ssize_t written = write(STDERR_FILENO, text + done, length - done);

		if (written > 0)
			done += written;
		else if (written < 0 && (errno == EAGAIN || errno == EINTR))
			poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, -1);
		else
			break;
	}
	return (ssize_t)done;
}

void streams_prepare(void)
{
	FILE *blocking = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_blocking });

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		fill_if_closed(fd);
	if (blocking && setvbuf(blocking, NULL, _IONBF, 0) == 0)
		stderr = blocking;
}

static bool leads_to_stdout(const char *path)
{
	struct stat named, own;

	return stat(path, &named) == 0 && fstat(STDOUT_FILENO, &own) == 0 &&
	       is_same_inode(&named, &own);
}

void streams_detach(const char *path)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0)
		return;
	dup2(null, STDIN_FILENO);
	if (!leads_to_stdout(path))
		dup2(null, STDOUT_FILENO);
	close(null);
}
