#include "preload/hooks/mmap.h"

#include <linux/magic.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/signal_deferral.h"
#include "preload/backend/resolve.h"
#include "preload/hooks/signal.h"
#include "preload/hooks/versions.h"
#include "preload/state/config.h"
#include "preload/track/mappings.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/*
 * Programs treat these functions as plain system calls, which a handler may leave by siglongjmp.
 * So no handler runs between the system call and its record.
 */
static uint64_t defer_signals(void)
{
	backend_ensure();
	if (!signal_program_has_had_handler() || !config.options.mappings)
		return 0;
	return signal_deferral_begin();
}

static uintptr_t end_of(uintptr_t start, size_t bytes, size_t page_bytes)
{
	return start + ((bytes + page_bytes - 1) & -page_bytes);
}

static size_t default_huge_page_bytes(void)
{
	static _Atomic size_t known;
	const char *line;
	char text[2048];

	if (!known && os_read_file("/proc/meminfo", text, sizeof(text)) > 0 &&
	    (line = strstr(text, "Hugepagesize:")))
		known = (size_t)strtoul(line + strlen("Hugepagesize:"), NULL, 10) << 10;
	return known ? known : (size_t)2 << 20;
}

/* The kernel rounds a mapping of huge pages up to whole ones. Returns log2 of their size, or 0. */
static NOINLINE uint16_t huge_page_shift(int flags, int fd)
{
	struct statfs file_system = { 0 };
	int shift = flags >> MAP_HUGE_SHIFT & MAP_HUGE_MASK;

	if (flags & MAP_ANONYMOUS)
		return (uint16_t)(shift ? shift : __builtin_ctzl(default_huge_page_bytes()));
	if (os_call(SYS_fstatfs, fd, &file_system) < 0 || file_system.f_type != HUGETLBFS_MAGIC)
		return 0;
	return (uint16_t)__builtin_ctzl((size_t)file_system.f_bsize);
}

static ALWAYS_INLINE void after_mmap(long result, size_t bytes, int flags, int fd,
				     uintptr_t return_address)
{
	enum { SMALLEST_HUGE_PAGE_BYTES = 64 << 10 };
	enum stack_kind kind = !(flags & MAP_ANONYMOUS) ? STACK_OF_FILE :
			       flags & MAP_SHARED	? STACK_OF_SHARED :
							  STACK_OF_ANONYMOUS;

	if (result == -1 || !config.options.mappings)
		return;
	bool may_be_huge = kind == STACK_OF_FILE ? result % SMALLEST_HUGE_PAGE_BYTES == 0 :
						   flags & MAP_HUGETLB;
	uint16_t shift = may_be_huge ? huge_page_shift(flags, fd) : 0;

	mappings_add(
		(struct range_change){
			.start = result,
			.end = end_of(result, bytes, shift ? (size_t)1 << shift : os_page_bytes()),
			.page_shift = shift,
			.stack_kind = kind },
		return_address);
}

static void after_munmap(long result, uintptr_t start, size_t bytes, uint64_t stamp)
{
	if (result == 0)
		mappings_remove(start, end_of(start, bytes, os_page_bytes()), stamp);
}

/* These need assembler names, because with 64-bit offsets libc's headers rename mmap to mmap64. */
void *hook_mmap(void *start, size_t bytes, int protection, int flags, int fd,
		off_t offset) __asm__("mmap");
void *hook_mmap64(void *start, size_t bytes, int protection, int flags, int fd,
		  off_t offset) __asm__("mmap64");

EXPORT void *hook_mmap(void *start, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	uint64_t deferred = defer_signals();
	long result = (long)NEXT(mmap)(start, bytes, protection, flags, fd, offset);

	after_mmap(result, bytes, flags, fd, RETURN_ADDRESS);
	signal_deferral_end(deferred);
	return (void *)result;
}

EXPORT void *hook_mmap64(void *start, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	uint64_t deferred = defer_signals();
	long result = (long)NEXT(mmap64)(start, bytes, protection, flags, fd, offset);

	after_mmap(result, bytes, flags, fd, RETURN_ADDRESS);
	signal_deferral_end(deferred);
	return (void *)result;
}

EXPORT int munmap(void *addr, size_t len)
{
	uint64_t deferred = defer_signals();
	uint64_t stamp = mappings_stamp();
	int result = NEXT(munmap)(addr, len);

	after_munmap(result, (uintptr_t)addr, len, stamp);
	signal_deferral_end(deferred);
	return result;
}

EXPORT void *mremap(void *addr, size_t old_len, size_t new_len, int flags, ...)
{
	uint64_t deferred = defer_signals();
	struct old_mapping old = mappings_before_move((uintptr_t)addr, flags & MREMAP_DONTUNMAP);
	va_list arguments;

	va_start(arguments, flags);
	void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;

	va_end(arguments);
	void *result = NEXT(mremap)(addr, old_len, new_len, flags, wanted);

	if (result != MAP_FAILED)
		mappings_move(&old, old_len, (uintptr_t)result, new_len, RETURN_ADDRESS);
	signal_deferral_end(deferred);
	return result;
}

long mmap_hooks_syscall(long number, const long a[6], uintptr_t return_address)
{
	uint64_t deferred = defer_signals();
	struct old_mapping old = number == SYS_mremap ?
					 mappings_before_move(a[0], a[3] & MREMAP_DONTUNMAP) :
					 (struct old_mapping){ .first.stamp = mappings_stamp() };
	long result = backend.syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);

	if (number == SYS_mmap)
		after_mmap(result, a[1], (int)a[3], (int)a[4], return_address);
	else if (number == SYS_munmap)
		after_munmap(result, a[0], a[1], old.first.stamp);
	else if (result != -1)
		mappings_move(&old, a[1], result, a[2], return_address);
	signal_deferral_end(deferred);
	return result;
}

/* System V segments are not recorded, but one can replace mappings that are. */
EXPORT void *shmat(int shmid, const void *shmaddr, int shmflg)
{
	uint64_t deferred = shmflg & SHM_REMAP ? defer_signals() : 0;
	void *start = NEXT(shmat)(shmid, shmaddr, shmflg);
	struct shmid_ds segment = { 0 };

	if (start != (void *)-1 && shmflg & SHM_REMAP &&
	    os_call(SYS_shmctl, shmid, IPC_STAT, &segment) == 0)
		after_munmap(0, (uintptr_t)start, segment.shm_segsz, mappings_stamp());
	signal_deferral_end(deferred);
	return start;
}

static void after_break(uintptr_t old, uintptr_t new, uint64_t stamp, uintptr_t return_address)
{
	if (new > old)
		mappings_add((struct range_change){ .start = old,
						    .end = new,
						    .stack_kind = STACK_OF_ANONYMOUS,
						    .joins_previous = true },
			     return_address);
	else
		mappings_remove(new, old, stamp);
}

EXPORT void *sbrk(intptr_t delta)
{
	uint64_t deferred = defer_signals();
	uint64_t stamp = mappings_stamp();
	void *old = NEXT(sbrk)(delta);

	if (old != (void *)-1)
		after_break((uintptr_t)old, (uintptr_t)old + delta, stamp, RETURN_ADDRESS);
	signal_deferral_end(deferred);
	return old;
}

/* The break is read again, because brk(0) succeeds and moves nothing. */
EXPORT int brk(void *addr)
{
	uint64_t deferred = defer_signals();
	uint64_t stamp = mappings_stamp();
	uintptr_t old = (uintptr_t)NEXT(sbrk)(0);
	int result = NEXT(brk)(addr);

	if (result == 0)
		after_break(old, (uintptr_t)NEXT(sbrk)(0), stamp, RETURN_ADDRESS);
	signal_deferral_end(deferred);
	return result;
}

ONLY_AS_LIBCS(brk);
