#include "base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

os_guard_fn *_Atomic os_guard;
int (*os_read_clock)(clockid_t clock, struct timespec *now) = clock_gettime;

static THREAD_LOCAL long thread_id;

/* Counts the threads that have checked os_guard and not yet finished their system call. */
static _Atomic int calls_under_way;

static bool is_allowed(long number, const long arguments[6])
{
	os_guard_fn *guard = os_guard;

	return !guard || guard(number, arguments);
}

long os_enter_kernel(long number, long a, long b, long c, long d, long e, long f)
{
#if defined(__x86_64__)
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
#elif defined(__aarch64__)
	register long x8 __asm__("x8") = number;
	register long x0 __asm__("x0") = a;
	register long x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = c;
	register long x3 __asm__("x3") = d;
	register long x4 __asm__("x4") = e;
	register long x5 __asm__("x5") = f;

	__asm__ volatile("svc 0"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
			 : "memory");
	return x0;
#else
#error "heapledger needs x86-64 or AArch64"
#endif
}

long os_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	long result = -EPERM;

	calls_under_way++;
	if (is_allowed(number, (long[]){ a, b, c, d, e, f }))
		result = os_enter_kernel(number, a, b, c, d, e, f);
	calls_under_way--;
	return result;
}

/* The wait is limited, because a call may sleep, or its thread may have been stopped. */
void os_await_calls(void)
{
	enum { SLEEP_NS = 100000, MAX_SLEEPS = 10000 };

	for (int sleeps = 0; sleeps < MAX_SLEEPS && calls_under_way > 0; sleeps++)
		os_call(SYS_futex, &sleeps, FUTEX_WAIT_PRIVATE, sleeps,
			&(struct timespec){ .tv_nsec = SLEEP_NS });
}

long os_thread_id(void)
{
	if (unlikely(!thread_id))
		thread_id = os_call(SYS_gettid);
	return thread_id;
}

void os_forget_threads(long pid)
{
	thread_id = pid;
	calls_under_way = 0;
}

size_t os_page_bytes(void)
{
	static _Atomic size_t known;

	if (unlikely(!known))
		known = getauxval(AT_PAGESZ);
	return known;
}

int64_t os_clock_ns(clockid_t clock)
{
	struct timespec now = { 0 };
	bool is_coarse = clock == CLOCK_MONOTONIC_COARSE || clock == CLOCK_REALTIME_COARSE;

	/* The vDSO never makes a system call for a coarse clock, but may for the others. */
	if (!os_guard || (is_coarse && getauxval(AT_SYSINFO_EHDR)) ||
	    is_allowed(SYS_clock_gettime, (long[6]){ clock }))
		os_read_clock(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void *os_map(size_t bytes)
{
	long address = os_call(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return address < 0 ? NULL : (void *)address;
}

void *os_map_once(void *_Atomic *place, size_t bytes, bool is_wiped_on_fork)
{
	void *known = atomic_load_explicit(place, memory_order_acquire);
	void *fresh = known ? NULL : os_map(bytes);

	if (!fresh)
		return known;
	if (is_wiped_on_fork)
		os_call(SYS_madvise, fresh, bytes, MADV_WIPEONFORK);
	if (atomic_compare_exchange_strong(place, &known, fresh))
		return fresh;
	os_unmap(fresh, bytes);
	return known;
}

void os_unmap(void *address, size_t bytes)
{
	os_call(SYS_munmap, address, bytes);
}

long os_probe(uintptr_t address)
{
	/* The kernel reads the signal set before it rejects the invalid operation, -1. */
	long result = address ? os_call(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) :
				-EFAULT;

	return result == -EINVAL ? 0 : result;
}

int os_open(int directory, const char *path, int flags)
{
	return (int)os_call(SYS_openat, directory, path, flags | O_CLOEXEC | O_NOCTTY, 0600);
}

void os_close(int fd)
{
	os_call(SYS_close, fd);
}

int os_fstat(int fd, struct stat *status)
{
	memset(status, 0, sizeof(*status));
	return (int)os_call(SYS_newfstatat, fd, "", status, AT_EMPTY_PATH);
}

long os_read_file(const char *path, char *text, size_t capacity)
{
	int fd = os_open(AT_FDCWD, path, O_RDONLY);

	text[0] = '\0';
	if (fd < 0)
		return fd;
	long length = os_call(SYS_read, fd, text, capacity - 1);

	os_close(fd);
	if (length > 0)
		text[length] = '\0';
	return length;
}

const char *os_error_text(long error)
{
	const char *text = strerrordesc_np((int)(error < 0 ? -error : error));

	return text ? text : "Unknown error";
}
