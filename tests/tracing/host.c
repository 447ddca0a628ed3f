/*
 * host STEP... notices any harm that tracing does, and then exits with status 3. Each step sets
 * something up, or is a role that gets a thread; the main thread plays the last. It prints facts as
 * "name value" and then "ready". At SIGTERM it exits with 0 if all is well.
 */
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { MIB = 1 << 20, OWN_ERRNO = 77 };

static long argument; /* the number after a step's "=" */
static char signal_stack[64 << 10];
static char *heap;
static size_t heap_bytes;

static void require(bool holds, const char *claim)
{
	if (holds)
		return;
	dprintf(2, "host: not true: %s (errno %d)\n", claim, errno);
	_exit(3);
}

#define REQUIRE(claim) require(claim, #claim)

static void on_signal(int number)
{
	stack_t stack;

	REQUIRE(number == SIGTERM);
	REQUIRE(waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD);
	sigaltstack(NULL, &stack);
	REQUIRE(gettid() != getpid() || stack.ss_sp == signal_stack);
	_exit(0);
}

static void on_fork(void)
{
	require(false, "no atfork handler runs");
}

static void wait_in_epoll(void)
{
	epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1);
}

static void wait_in_ppoll(void)
{
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, SIGHUP);
	ppoll(NULL, 0, NULL, &mask);
}

static void wait_for_signal(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	sigwaitinfo(&set, NULL);
}

static void wait_in_recv(void)
{
	struct timeval limit = { .tv_sec = 1000 };
	int ends[2];

	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	recv(ends[0], &limit, 1, 0);
}

static void wait_in_sleep(void)
{
	usleep(1000000000);
}

/* It never wakes if each stop starts the wait anew. */
static void nap(void)
{
	for (;;) {
		REQUIRE(poll(NULL, 0, 500) == 0);
		dprintf(1, "woke\n");
	}
}

static int stream[2];

static bool is_flooding;

static void *read_slowly(void *unused)
{
	unsigned char piece[1 << 16];

	for (size_t total = 0;;) {
		ssize_t got = recv(stream[1], piece, sizeof(piece), is_flooding ? MSG_DONTWAIT : 0);

		for (ssize_t i = 0; i < got; i++)
			REQUIRE(piece[i] == total++ % MIB % 251);
		if (!is_flooding)
			usleep(2000);
	}
	return unused;
}

/* Each call waits for room most of the time, with a part of its bytes written. */
static void write_in_full(void)
{
	static unsigned char data[MIB];
	struct iovec pieces[] = { { data, 100 },
				  { data + 100, MIB / 2 - 100 },
				  { data + MIB / 2, MIB / 2 } };
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 3 };
	pthread_t reader;
	int file = memfd_create("data", 0);

	for (size_t i = 0; i < MIB; i++)
		data[i] = i % 251;
	REQUIRE(write(file, data, MIB) == MIB);
	socketpair(AF_UNIX, SOCK_STREAM, 0, stream);
	pthread_create(&reader, NULL, read_slowly, NULL);
	for (;;) {
		REQUIRE(write(stream[0], data, MIB) == MIB);
		REQUIRE(writev(stream[0], pieces, 3) == MIB);
		REQUIRE(send(stream[0], data, MIB, MSG_NOSIGNAL) == MIB);
		REQUIRE(sendmsg(stream[0], &message, MSG_NOSIGNAL) == MIB);
		REQUIRE(sendfile(stream[0], file, &(off_t){ 0 }, MIB) == MIB);
	}
}

/* No thread waits idly, and the writer often runs in the middle of a call. */
static void flood(void)
{
	is_flooding = true;
	write_in_full();
}

static void *write_slowly(void *unused)
{
	for (unsigned char next = 0;; next++, usleep(100))
		REQUIRE(write(stream[0], &next, 1) == 1);
	return unused;
}

/* Each call waits most of the time, with a part of its bytes read. */
static void read_in_full(void)
{
	unsigned char data[256];
	struct iovec pieces[] = { { data + 100, 28 }, { data + 128, 128 } };
	struct msghdr message = { .msg_iov = pieces, .msg_iovlen = 2 };
	pthread_t writer;

	socketpair(AF_UNIX, SOCK_STREAM, 0, stream);
	pthread_create(&writer, NULL, write_slowly, NULL);
	for (;;) {
		memset(data, 0, sizeof(data));
		REQUIRE(recv(stream[1], data, 100, MSG_WAITALL) == 100);
		REQUIRE(recvmsg(stream[1], &message, MSG_WAITALL) == 156);
		for (int i = 0; i < 256; i++)
			REQUIRE(data[i] == i);
	}
}

/* It is mostly running in the middle of a call, and no two datagrams may be joined. */
static void read_large(void)
{
	static char data[8 * MIB];
	int zero = open("/dev/zero", O_RDONLY), ends[2];

	socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
	for (;;) {
		REQUIRE(getrandom(data, MIB, 0) == MIB);
		REQUIRE(read(zero, data, sizeof(data)) == sizeof(data));
		for (int i = 0; i < 50; i++) {
			REQUIRE(send(ends[0], data, MIB / 16, 0) == MIB / 16);
			REQUIRE(send(ends[0], data, MIB / 16, 0) == MIB / 16);
			REQUIRE(recv(ends[1], data, MIB, MSG_WAITALL) == MIB / 16);
			REQUIRE(recv(ends[1], data, MIB, MSG_WAITALL) == MIB / 16);
		}
		for (volatile int i = 0; i < 200000; i++)
			;
	}
}

typedef uint64_t lanes __attribute__((vector_size(32)));

/* Two equal computations stay equal only while their registers are kept. */
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
static void
compute(void)
{
	static volatile uint64_t one = 1;
	lanes a = { one, 2, 3, 4 }, b = { one, 2, 3, 4 };
	uint64_t x = one, y = one;
	volatile int *own_errno = &errno;

	for (*own_errno = OWN_ERRNO;; usleep(100)) {
		for (int i = 0; i < 300000; i++) {
			a += (a << 3) ^ (a >> 5) ^ 1;
			b += (b << 3) ^ (b >> 5) ^ 1;
			x = x * 33 + i;
			y = y * 33 + i;
		}
		REQUIRE(a[0] == b[0] && a[1] == b[1] && a[2] == b[2] && a[3] == b[3] && x == y);
		REQUIRE(*own_errno == OWN_ERRNO);
	}
}

/* The only copy of the word is in a vector register. */
static void hold_in_vector(void)
{
#ifdef __x86_64__
	__asm__ volatile("movq %0, %%xmm9; paddq %%xmm9, %%xmm9; 1: mov $34, %%eax; syscall; jmp 1b"
			 :
			 : "r"(0x1234567800L)
			 : "rax", "rcx", "r11", "xmm9");
#else
	__asm__ volatile("fmov d9, %0; add d9, d9, d9; 1: b 1b" : : "r"(0x1234567800L) : "v9");
#endif
}

#if defined(__x86_64__) && __GLIBC_PREREQ(2, 35)
extern const ptrdiff_t __rseq_offset;

/* The kernel clears the pointer to a restartable sequence only once the thread has left it. */
static void spin_in_sequence(void)
{
	__asm__ volatile(
		".pushsection .data; .balign 32; 0: .quad 0, 2f, 3f - 2f, 1f; .popsection\n"
		"jmp 1f; .long 0x53053053\n"
		"1: lea 0b(%%rip), %%rax; mov %%rax, %%fs:8(%0)\n"
		"2: cmpq $0, %%fs:8(%0); jne 2b\n"
		"3:"
		:
		: "r"(__rseq_offset)
		: "rax", "memory");
}
#else
#define spin_in_sequence compute
#endif

static void start_threads(void)
{
	for (pthread_t thread;; usleep(100)) {
		REQUIRE(!pthread_create(&thread, NULL, (void *(*)(void *))(void *)getppid, NULL));
		pthread_join(thread, NULL);
	}
}

static void allocate(void)
{
	void *blocks[64] = { NULL };

	for (unsigned i = 0;; i++) {
		free(blocks[i % 64]);
		blocks[i % 64] = malloc(i * 7919 % 5000 + 1);
		REQUIRE(blocks[i % 64]);
		if (i % 20000 == 0)
			usleep(100);
	}
}

static void sleep_on_signal(int number)
{
	(void)number;
	sleep(1000);
}

static void wait_in_handler(void)
{
	signal(SIGRTMIN, sleep_on_signal);
	raise(SIGRTMIN);
}

static void wait_in_harmless_handler(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGRTMIN);
	sigprocmask(SIG_BLOCK, &set, NULL);
	signal(SIGRTMIN, sleep_on_signal);
	raise(SIGRTMIN);
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	abort();
}

static int sleep_on_module(struct dl_phdr_info *module, size_t size, void *context)
{
	(void)module, (void)size, (void)context;
	wait_in_sleep();
	return 1;
}

static void wait_in_loader(void)
{
	dl_iterate_phdr(sleep_on_module, NULL);
}

static void wait_on_fiber(void)
{
	static char stack[32 << 10];
	ucontext_t fiber;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&fiber, wait_in_sleep, 0);
	setcontext(&fiber);
}

static void leave(void)
{
	pthread_exit(NULL);
}

static volatile uint64_t *counters[4];

static void map_counters(void)
{
	const int advice[] = { MADV_NORMAL, MADV_DONTFORK, MADV_WIPEONFORK, MADV_NORMAL };

	for (int i = 0; i < 4; i++) {
		counters[i] = mmap(NULL, MIB, PROT_READ | PROT_WRITE,
				   MAP_ANONYMOUS | (i == 3 ? MAP_SHARED : MAP_PRIVATE), -1, 0);
		REQUIRE(!madvise((void *)counters[i], MIB, advice[i]));
		*counters[i] = 1;
		dprintf(1, "counter%d %p\n", i, (void *)counters[i]);
	}
}

static void count_up(void)
{
	for (;; usleep(10))
		for (int i = 0; i < 4; i++)
			++*counters[i];
}

/* One page in the middle of 8 TiB is in use. */
static void reserve(void)
{
	char *start = mmap(NULL, 8L << 40, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	REQUIRE(start != MAP_FAILED);
	start[5L << 40] = 42;
	REQUIRE(!mprotect(start, 4L << 40, PROT_NONE));
	dprintf(1, "reserved %p\n", start + (5L << 40));
}

/* It then ignores no signal. */
static void catch_all(void)
{
	sigaction(SIGWINCH, &(struct sigaction){ .sa_handler = on_signal }, NULL);
}

static void fill(void)
{
	heap_bytes = argument * MIB;
	heap = memset(malloc(heap_bytes), 1, heap_bytes);
}

/* It takes a quarter of a second for each 32 MiB. */
static void rewrite(void)
{
	for (size_t at = 0;; at = (at + MIB / 8) % heap_bytes, usleep(1000))
		memset(heap + at, (int)at, MIB / 8);
}

/* Like a list of allowed calls, the filter also kills for a number that is no call. */
static void confine(uint32_t action)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 1000, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, argument, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		       &(struct sock_fprog){ sizeof(code) / sizeof(*code), code }));
}

static void kill_for_call(void)
{
	confine(SECCOMP_RET_KILL_PROCESS);
}

static void fail_call(void)
{
	confine(SECCOMP_RET_ERRNO | EPERM);
}

static const struct step {
	const char *name;
	void (*run)(void);
	bool is_role;
} steps[] = {
	{ "epoll", wait_in_epoll, true },
	{ "ppoll", wait_in_ppoll, true },
	{ "sigwait", wait_for_signal, true },
	{ "recv", wait_in_recv, true },
	{ "sleep", wait_in_sleep, true },
	{ "write", write_in_full, true },
	{ "flood", flood, true },
	{ "read", read_in_full, true },
	{ "large", read_large, true },
	{ "allocate", allocate, true },
	{ "handler", wait_in_handler, true },
	{ "loader", wait_in_loader, true },
	{ "fiber", wait_on_fiber, true },
	{ "sequence", spin_in_sequence, true },
	{ "nap", nap, true },
	{ "compute", compute, true },
	{ "vector", hold_in_vector, true },
	{ "threads", start_threads, true },
	{ "leave", leave, true },
	{ "count", count_up, true },
	{ "rewrite", rewrite, true },
	{ "counters", map_counters, false },
	{ "reserve", reserve, false },
	{ "catch_all", catch_all, false },
	{ "harmless", wait_in_harmless_handler, true },
	{ "fill", fill, false },
	{ "kill_for", kill_for_call, false },
	{ "fail", fail_call, false },
};

static const struct step *find_step(const char *word)
{
	size_t length = strcspn(word, "=");
	const struct step *step = steps;

	while (strlen(step->name) != length || strncmp(step->name, word, length) != 0)
		REQUIRE(++step < steps + sizeof(steps) / sizeof(*steps));
	argument = word[length] ? strtol(word + length + 1, NULL, 10) : argument;
	return step;
}

static void *play(void *role)
{
	const struct step *step = role;

	prctl(PR_SET_NAME, step->name);
	step->run();
	require(false, step->name);
	return NULL;
}

int main(int count, char **words)
{
	struct sigaction action = { .sa_handler = on_signal };
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = sizeof(signal_stack) }, NULL);
	for (int number = 1; number < SIGRTMIN; number++)
		if (number != SIGCONT && number != SIGWINCH)
			sigaction(number, &action, NULL);
	pthread_atfork(on_fork, NULL, NULL);
	for (int i = 1; i < count - 1; i++) {
		const struct step *step = find_step(words[i]);

		if (step->is_role)
			REQUIRE(!pthread_create(&thread, NULL, play, (void *)step));
		else
			step->run();
	}
	dprintf(1, "tls %p\nready\n", __builtin_thread_pointer());
	play((void *)find_step(words[count - 1]));
}
