#include "preload/sys/stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/append.h"
#include "base/escape.h"
#include "base/os.h"
#include "preload/sys/sigmask.h"

enum { COMPLAINT_BYTES = 640 };

static struct {
	bool exists;
	dev_t device;
	ino_t inode;
	int duplicate;
} original_stderr = { .duplicate = -1 };

void stderr_remember(void)
{
	struct stat status;

	original_stderr.exists = os_fstat(STDERR_FILENO, &status) == 0;
	original_stderr.device = status.st_dev;
	original_stderr.inode = status.st_ino;
}

static bool is_original_stderr(int fd)
{
	struct stat status;

	return original_stderr.exists && fd >= 0 && os_fstat(fd, &status) == 0 &&
	       status.st_dev == original_stderr.device && status.st_ino == original_stderr.inode;
}

void stderr_keep(void)
{
	/* A high number avoids those that exit handlers open. A low RLIMIT_NOFILE may forbid it. */
	const int preferred = 63;

	if (is_original_stderr(original_stderr.duplicate) || !is_original_stderr(STDERR_FILENO))
		return;
	long fd = os_call(SYS_fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, preferred);

	if (fd < 0)
		fd = os_call(SYS_fcntl, STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	original_stderr.duplicate = (int)fd;
}

long stderr_write(const struct writer *text)
{
	if (is_original_stderr(STDERR_FILENO))
		return append_to_descriptor(STDERR_FILENO, text);
	if (is_original_stderr(original_stderr.duplicate))
		return append_to_descriptor(original_stderr.duplicate, text);
	return -EBADF;
}

void stderr_complain(const char *format, ...)
{
	char message[COMPLAINT_BYTES], shown[COMPLAINT_BYTES];
	struct writer out = writer_fixed(message, sizeof(message));
	struct writer line = writer_fixed(shown, sizeof(shown) - 1);
	struct sigmask_saved signals;
	va_list arguments;

	va_start(arguments, format);
	writer_vformat(&out, format, arguments);
	va_end(arguments);
	writer_text(&line, "heapledger: ");
	escape_terminal(&line, message);
	line.capacity++;
	writer_text(&line, "\n");
	if (sigmask_block_all(&signals)) {
		stderr_write(&line);
		sigmask_restore(&signals);
	}
}
