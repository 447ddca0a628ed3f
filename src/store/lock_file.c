#include "store/lock_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "base/options.h"
#include "base/os.h"
#include "store/directory.h"

#define LOCK_FILE_NAME "overlay.lock"

/* The inode is part of the offset, so that a copy of a running ledger counts as dead. */
static struct flock byte_of(const struct stat *ledger, uint64_t key, short type)
{
	return (struct flock){ .l_type = type,
			       .l_whence = SEEK_SET,
			       .l_start = (off_t)((key + ledger->st_ino) % INT64_MAX),
			       .l_len = 1 };
}

static int create_lock_file(uid_t owner)
{
	char path[DEFAULT_DIRECTORY_BYTES], ignored[1];
	struct writer why = writer_fixed(ignored, sizeof(ignored));

	writer_print(path, sizeof(path), OPTION_DIRECTORY_PREFIX "%u", owner);
	int directory = directory_open(path, &why);

	if (directory < 0)
		return -1;
	int fd = os_open(directory, LOCK_FILE_NAME, O_RDONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK);

	os_close(directory);
	return fd;
}

uint64_t lock_file_take(const struct stat *ledger)
{
	uint64_t key = (uint64_t)os_clock_ns(CLOCK_REALTIME);
	struct flock byte = byte_of(ledger, key, F_RDLCK);
	int fd = create_lock_file(ledger->st_uid);

	if (fd < 0)
		return 0;
	/* /proc/locks gives the pid of a flock but not of the other lock, and `list` needs it. */
	os_call(SYS_flock, fd, LOCK_SH | LOCK_NB);
	long result = os_call(SYS_fcntl, fd, F_OFD_SETLK, &byte);

	if (!result)
		result = os_call(SYS_mmap, NULL, PAGE_BYTES, PROT_NONE, MAP_SHARED, fd, 0);
	if (result >= 0)
		os_call(SYS_madvise, result, PAGE_BYTES, MADV_DONTFORK);
	os_close(fd);
	return result < 0 ? 0 : key;
}

bool lock_file_is_held(const struct stat *ledger, uint64_t key)
{
	struct flock byte = byte_of(ledger, key, F_WRLCK);
	char path[DEFAULT_DIRECTORY_BYTES + sizeof(LOCK_FILE_NAME)];

	if (!key)
		return false;
	writer_print(path, sizeof(path), OPTION_DIRECTORY_PREFIX "%u/" LOCK_FILE_NAME,
		     ledger->st_uid);
	int fd = os_open(AT_FDCWD, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);

	if (fd < 0)
		return false;
	bool is_held = os_call(SYS_fcntl, fd, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;

	os_close(fd);
	return is_held;
}
