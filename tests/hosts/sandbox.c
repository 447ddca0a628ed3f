/* Programs that confine themselves with seccomp. The arguments are system call numbers. */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "host.h"

enum { MOST_CALLS = 64 };

static __typeof__(&prctl) call_prctl = prctl;
static __typeof__(&syscall) call_syscall = syscall;

static void install(struct sock_fprog *program, bool by_prctl)
{
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	if (by_prctl)
		CHECK(call_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) == 0);
	else
		CHECK(call_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, program) == 0);
}

static void confine(const int *calls, int count, uint32_t listed, uint32_t others, bool by_prctl)
{
	struct sock_filter code[2 * MOST_CALLS + 2] = { BPF_STMT(
		BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)) };
	struct sock_fprog program = { 1, code };

	for (int i = 0; i < count; i++) {
		code[program.len++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], 0, 1);
		code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
	}
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
	install(&program, by_prctl);
}

static void use_heap(void)
{
	for (size_t size = 1; size <= 4 << 20; size *= 2)
		churn(size);
	take(100);
}

static void allocator_calls_only(void)
{
	const int calls[] = { SYS_brk,	    SYS_mmap,	       SYS_munmap,    SYS_mremap,
			      SYS_mprotect, SYS_madvise,       SYS_futex,     SYS_getrandom,
			      SYS_write,    SYS_clock_gettime, SYS_exit_group };

	churn(64);
	confine(calls, sizeof(calls) / sizeof(*calls), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS,
		true);
	use_heap();
}

/* Each call gets a filter of its own. */
static void forbid_arguments(uint32_t action)
{
	churn(64);
	for (int i = 0; arguments[i]; i++)
		confine(&(int){ (int)number_argument(i) }, 1, action, SECCOMP_RET_ALLOW, i % 2);
}

static void fatal_calls(void)
{
	forbid_arguments(SECCOMP_RET_KILL_PROCESS);
	use_heap();
}

/* As Python's ctypes does. */
static void fatal_calls_by_handle(void)
{
	void *libc = dlopen("libc.so.6", RTLD_NOW);

	call_prctl = dlsym(libc, "prctl");
	call_syscall = dlsym(libc, "syscall");
	fatal_calls();
}

static void trapped_calls(void)
{
	forbid_arguments(SECCOMP_RET_TRAP);
	use_heap();
}

static void *use_heap_on_thread(void *unused)
{
	use_heap();
	return unused;
}

static void fatal_calls_in_family(void)
{
	forbid_arguments(SECCOMP_RET_KILL_PROCESS);
	pid_t child = fork();

	join_thread(start_thread(use_heap_on_thread, NULL));
	if (!child)
		exit(0);
	expect_exit(child, 0);
}

/* The new program has no way to read the filter, as under systemd. */
static void refused_calls_before_exec(void)
{
	forbid_arguments(SECCOMP_RET_ERRNO | EPERM);
	execl(program_invocation_name, "sandbox", "use_heap", NULL);
}

/* Runs the arguments as a command, as systemd does under MemoryDenyWriteExecute. */
static void start_without_new_code(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	install(&(struct sock_fprog){ sizeof(code) / sizeof(*code), code }, true);
	CHECK(execvp(arguments[0], arguments) == 0);
}

static void strict_mode(void)
{
	/* This block is sure to be sampled, while the library can still map memory for stacks. */
	churn(32 << 20);
	churn(100);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
	take(100);
	print_tally();
	syscall(SYS_exit, 0);
}

/* libseccomp and systemd find out what the kernel supports in this way. */
static void probes(void)
{
	struct sock_fprog unreadable = { 1, (void *)8 };

	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) < 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, 8) < 0 && errno == EFAULT);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) < 0 && errno == EINVAL);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &unreadable) < 0);
	use_heap();
}

/* The kernel reads the whole of a filter, and fails where it ends in a page that is not there. */
static void filters_cut_by_a_gap(void)
{
	size_t page = getpagesize();
	char *start =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct sock_fprog long_code = { 100, (void *)(start + page - 16) };
	struct sock_fprog *half = (void *)(start + page - 8);

	CHECK(start != MAP_FAILED && mprotect(start + page, page, PROT_NONE) == 0);
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &long_code) < 0 && errno == EFAULT);
	half->len = 1;
	CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, half) < 0 && errno == EFAULT);
	use_heap();
}

static void *confine_this_thread(void *unused)
{
	forbid_arguments(SECCOMP_RET_KILL_PROCESS);
	CHECK(pthread_setname_np(pthread_self(), "confined") == 0);
	return unused;
}

static void one_confined_thread(void)
{
	join_thread(start_thread(confine_this_thread, NULL));
	use_heap();
}

static void *take_name(void *unused)
{
	CHECK(pthread_setname_np(pthread_self(), "named") == 0);
	churn(10);
	return unused;
}

/* A thread has the filters of the thread that started it. */
static void offspring_of_confined_thread(void)
{
	confine_this_thread(NULL);
	join_thread(start_thread(take_name, NULL));
	use_heap();
}

static _Atomic int names_taken;
static _Atomic bool is_confined;

static void *keep_taking_names(void *unused)
{
	for (int after = 0; after < 2; after += is_confined, names_taken++)
		CHECK(pthread_setname_np(pthread_self(), "busy") == 0);
	return unused;
}

/* Only the library calls getpid, as it does whenever a thread takes a name. */
static void filter_for_all_threads(void)
{
	pthread_t thread = start_thread(keep_taking_names, NULL);

	while (!names_taken)
		usleep(1000);
	usleep(10000);
	forbid_call(SYS_getpid, SECCOMP_RET_KILL_PROCESS, SECCOMP_FILTER_FLAG_TSYNC);
	is_confined = true;
	join_thread(thread);
	use_heap();
}

/* With an argument, it is killed afterwards. */
static void failed_daemon(void)
{
	churn(10);
	forbid_call(SYS_clone, SECCOMP_RET_ERRNO | EAGAIN, 0);
	CHECK(daemon(true, true) == -1 && errno == EAGAIN);
	take(100);
	if (arguments[0]) {
		print_tally();
		raise(SIGKILL);
	}
}

SCENES(SCENE(filters_cut_by_a_gap), SCENE(one_confined_thread), SCENE(offspring_of_confined_thread),
       SCENE(filter_for_all_threads), SCENE(failed_daemon), SCENE(allocator_calls_only),
       SCENE(fatal_calls), SCENE(fatal_calls_by_handle), SCENE(trapped_calls),
       SCENE(fatal_calls_in_family), SCENE(use_heap), SCENE(refused_calls_before_exec),
       SCENE(strict_mode), SCENE(start_without_new_code), SCENE(probes));
