#include "preload/hooks/mmap.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/signal_deferral.h"
#include "preload/backend/resolve.h"
#include "preload/hooks/signal.h"
#include "preload/state/config.h"
#include "preload/track/mappings.h"

#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif

/*
 * Programs treat these functions as plain system calls, which a handler may leave by siglongjmp.
 * So no handler runs between the system call and its record, or while we hold a lock.
 */
static uint64_t defer_signals(void)
{
	if (!signal_program_has_had_handler() || !config.options.mappings)
		return 0;
	return signal_deferral_begin();
}

static uintptr_t end_of(uintptr_t start, size_t bytes, size_t page_bytes)
{
	return start + ((bytes + page_bytes - 1) & -page_bytes);
}

/* The flags may give the size of a huge page. If they do not, we assume the usual 2 MiB. */
static size_t page_bytes_for(int flags)
{
	enum { USUAL_HUGE_SHIFT = 21 };
	int shift = flags >> MAP_HUGE_SHIFT & MAP_HUGE_MASK;

	if (!(flags & MAP_HUGETLB))
		return os_page_bytes();
	return (size_t)1 << (shift ? shift : USUAL_HUGE_SHIFT);
}

static ALWAYS_INLINE void after_mmap(long result, size_t bytes, int flags, uintptr_t return_address)
{
	enum stack_kind kind = !(flags & MAP_ANONYMOUS) ? STACK_OF_FILE :
			       flags & MAP_SHARED	? STACK_OF_SHARED :
							  STACK_OF_ANONYMOUS;

	if (result != -1)
		mappings_add(&(struct new_mapping){ result,
						    end_of(result, bytes, page_bytes_for(flags)),
						    kind, false, return_address, NULL });
}

static void after_munmap(long result, uintptr_t start, size_t bytes, uint64_t stamp)
{
	if (result == 0)
		mappings_remove(start, end_of(start, bytes, os_page_bytes()), stamp);
}

static struct old_mapping before_mremap(uintptr_t start, size_t bytes, int flags)
{
	return mappings_before_move(
		start, flags & MREMAP_DONTUNMAP ? start : end_of(start, bytes, os_page_bytes()));
}

/* As after a realloc, the whole new range is charged to the call stack of this call. */
static void after_mremap(long result, size_t bytes, const struct old_mapping *old,
			 uintptr_t return_address)
{
	if (result != -1)
		mappings_add(&(struct new_mapping){ result, end_of(result, bytes, os_page_bytes()),
						    old->kind, false, return_address, old });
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

	after_mmap(result, bytes, flags, RETURN_ADDRESS);
	signal_deferral_end(deferred);
	return (void *)result;
}

EXPORT void *hook_mmap64(void *start, size_t bytes, int protection, int flags, int fd, off_t offset)
{
	uint64_t deferred = defer_signals();
	long result = (long)NEXT(mmap64)(start, bytes, protection, flags, fd, offset);

	after_mmap(result, bytes, flags, RETURN_ADDRESS);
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
	struct old_mapping old = before_mremap((uintptr_t)addr, old_len, flags);
	va_list arguments;

	va_start(arguments, flags);
	void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;

	va_end(arguments);
	void *result = NEXT(mremap)(addr, old_len, new_len, flags, wanted);

	after_mremap((long)result, new_len, &old, RETURN_ADDRESS);
	signal_deferral_end(deferred);
	return result;
}

long mmap_hooks_syscall(long number, const long a[6], uintptr_t return_address)
{
	uint64_t deferred = defer_signals();
	struct old_mapping old = number == SYS_mremap ?
					 before_mremap(a[0], a[1], (int)a[3]) :
					 (struct old_mapping){ .stamp = mappings_stamp() };
	long result = backend.syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);

	if (number == SYS_mmap)
		after_mmap(result, a[1], (int)a[3], return_address);
	else if (number == SYS_munmap)
		after_munmap(result, a[0], a[1], old.stamp);
	else
		after_mremap(result, a[2], &old, return_address);
	signal_deferral_end(deferred);
	return result;
}

static void after_break(uintptr_t old, uintptr_t new, uint64_t stamp, uintptr_t return_address)
{
	if (new > old)
		mappings_add(&(struct new_mapping){ old, new, STACK_OF_ANONYMOUS, true,
						    return_address, NULL });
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
