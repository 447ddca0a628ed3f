/*
 * System calls for code that runs inside somebody else's program. Unlike libc's wrappers, these
 * leave errno alone, are no cancellation points, and cannot be interposed by code that allocates.
 * A failure is returned as a negative errno value. All are safe in a signal handler.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/compiler.h"

#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MS INT64_C(1000000)

/* In a set of signals as the kernel takes it. */
#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* The smallest page of any machine. os_page_bytes gives that of this one. */
enum { PAGE_BYTES = 4096 };

/* If os_guard is set, it sees each system call first. One that it refuses fails with EPERM. */
typedef bool os_guard_fn(long number, const long arguments[6]);
extern os_guard_fn *_Atomic os_guard;

long os_syscall(long number, long a, long b, long c, long d, long e, long f);

/* The same without the guard, and so without TLS. */
long os_enter_kernel(long number, long a, long b, long c, long d, long e, long f);

/* os_call(SYS_name, up to six integers or pointers) */
#define os_call(...) os_call_padded(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define os_call_padded(number, a, b, c, d, e, f, ...) \
	os_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Waits until no thread can still be about to make a call that an earlier guard allowed. */
void os_await_calls(void);

/* The kernel's id of the calling thread, or a negative errno value. It asks once. */
long os_thread_id(void);

/* For the only thread of a new child. `pid` is its id, or 0 if that is not known. */
void os_forget_threads(long pid);

size_t os_page_bytes(void);
int64_t os_clock_ns(clockid_t clock);

/*
 * The library sets this to libc's own clock_gettime, because an interposed one may fake the time,
 * allocate or not be ready.
 */
extern int (*os_read_clock)(clockid_t clock, struct timespec *now);

/* Zeroed private memory, or NULL. */
void *os_map(size_t bytes);
/* Maps such memory unless `place` has some, even if threads race. Returns what `place` has then. */
void *os_map_once(void *_Atomic *place, size_t bytes, bool is_wiped_on_fork);
void os_unmap(void *address, size_t bytes);

/* Returns 0 if 8 bytes can be read there, -EFAULT if not, and another error if it cannot tell. */
long os_probe(uintptr_t address);

/* Always close-on-exec; a new file is private to the user. */
int os_open(int directory, const char *path, int flags);
void os_close(int fd);
int os_fstat(int fd, struct stat *status);

/* Reads the start of a file into a string. Returns its length. */
long os_read_file(const char *path, char *text, size_t capacity);

/* The English text of an errno value, without strerror's locale and heap. */
const char *os_error_text(long error);
