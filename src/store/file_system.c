#include "store/file_system.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/os.h"

static enum file_system_kind kind_of(uint32_t magic)
{
	switch (magic) {
	case TMPFS_MAGIC:
	case RAMFS_MAGIC:
		return FILE_SYSTEM_MEMORY;
	case EXT4_SUPER_MAGIC:
		return FILE_SYSTEM_EXT4;
	case OVERLAYFS_SUPER_MAGIC:
		return FILE_SYSTEM_OVERLAY;
	default:
		return FILE_SYSTEM_OTHER;
	}
}

long file_system_of(int fd, struct file_system *file_system)
{
	struct statfs status = { 0 };
	long result = os_call(SYS_fstatfs, fd, &status);

	*file_system =
		(struct file_system){ kind_of((uint32_t)status.f_type), INT64_MAX, INT64_MAX };
	if (status.f_blocks) {
		file_system->size_bytes = (int64_t)(status.f_blocks * status.f_bsize);
		file_system->free_bytes = (int64_t)(status.f_bavail * status.f_bsize);
	}
	if (status.f_files && !status.f_ffree)
		file_system->free_bytes = 0;
	return result;
}

/* overlayfs hides its layers' types, but passes on a file's flags, and only ext4 sets this one. */
bool file_system_has_ext4_below(int fd)
{
	int flags = 0;

	return os_call(SYS_ioctl, fd, FS_IOC_GETFLAGS, &flags) == 0 && (flags & FS_EXTENT_FL);
}
