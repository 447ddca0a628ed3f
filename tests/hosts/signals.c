/* The program's own signals, and the dump signal at awkward moments. */
#include <fenv.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "host.h"

static volatile sig_atomic_t seen;
static _Atomic bool stop;
static _Atomic unsigned rounds;

static void note(int number)
{
	seen = number;
}

static bool suits_a_profiler(int number)
{
	return number == SIGUSR1 || number == SIGUSR2 || number == SIGPROF || number == SIGURG ||
	       number >= SIGRTMIN;
}

static void install_handlers(void)
{
	for (int number = 1; number <= SIGRTMAX; number++)
		CHECK(!suits_a_profiler(number) || signal(number, note) == SIG_DFL);
}

static void early_handlers(void)
{
	churn(64);
	for (int number = 1; number <= SIGRTMAX; number++)
		CHECK(!suits_a_profiler(number) || (raise(number) == 0 && seen == number));
}

static void late_handlers(void)
{
	install_handlers();
	early_handlers();
}

static void print_dispositions(void)
{
	sigset_t blocked;
	stack_t stack;

	churn(64);
	CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
	for (int number = 1; number <= SIGRTMAX; number++) {
		struct sigaction action;

		if (sigaction(number, NULL, &action) == 0)
			dprintf(STDOUT_FILENO, "%d %p %x %d\n", number, (void *)action.sa_handler,
				action.sa_flags, sigismember(&blocked, number));
	}
	CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
}

static void ignore_dump_signal(void)
{
	CHECK(signal(SIGUSR2, SIG_IGN) != SIG_ERR);
}

/* Any handler makes poll fail with EINTR, even with SA_RESTART. */
static void ignored_signal(void)
{
	sigset_t set;

	churn(64);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	/* Blocked, it stays pending until the poll lets it in. */
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && raise(SIGUSR2) == 0);
	sigemptyset(&set);
	CHECK(ppoll(NULL, 0, &(struct timespec){ .tv_nsec = 1000000 }, &set) == 0);
}

static void awaited_signal(void)
{
	sigset_t set;
	int number;

	churn(64);
	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && kill(getpid(), SIGUSR2) == 0);
	CHECK(sigwait(&set, &number) == 0 && number == SIGUSR2);
}

static void die_by_default(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void reraised_signal(void)
{
	churn(64);
	dprintf(STDOUT_FILENO, "before\n");
	CHECK(signal(SIGUSR2, die_by_default) == SIG_DFL && raise(SIGUSR2) == 0);
}

/* The scenes from here on take a dump signal that is harmless by default: SIGURG. */

static void *dump_here(void *unused)
{
	take(100);
	errno = EDOM;
	CHECK(raise(SIGURG) == 0 && errno == EDOM);
	return unused;
}

static void dump_on_smallest_stack(void)
{
	join_thread(start_small_thread(dump_here, NULL));
}

static void dump_on_alternate_stack(void)
{
	static char memory[1 << 17];
	/* What the kernel's frame needs, and little more. */
	size_t bytes = sysconf(_SC_MINSIGSTKSZ) + 1024, below = sizeof(memory) - bytes;

	CHECK(sigaltstack(&(stack_t){ .ss_sp = memory + below, .ss_size = bytes }, NULL) == 0);
	dump_here(NULL);
	CHECK(is_filled(memory, 0, below));
}

static void dump_with_sigpipe_pending(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGPIPE);
	CHECK(sigprocmask(SIG_BLOCK, &set, NULL) == 0 && raise(SIGPIPE) == 0);
	dump_here(NULL);
	CHECK(sigpending(&set) == 0 && sigismember(&set, SIGPIPE));
}

static void signal_from_outside(void)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork): no summary */

	if (!child)
		_exit(kill(getppid(), SIGURG)); /* NOLINT(clang-analyzer-unix.Vfork) */
	CHECK(waitpid(child, NULL, 0) == child);
}

static void dumps_after_the_default_is_put_back(void)
{
	struct sigaction saved, own;

	take(100);
	CHECK(sigaction(SIGURG, &(struct sigaction){ .sa_handler = note }, &saved) == 0);
	CHECK(sigaction(SIGURG, &saved, &own) == 0 && own.sa_handler == note);
	signal_from_outside();
	CHECK(signal(SIGURG, SIG_IGN) == SIG_DFL && signal(SIGURG, SIG_DFL) == SIG_IGN);
	signal_from_outside();
	CHECK(!seen);
}

static void *use_every_path(void *unused)
{
	for (size_t size = 1; !stop; size = size * 7 % 200003, rounds++)
		free(realloc(malloc(size), size + 5000));
	return unused;
}

static void dumps_inside_malloc(void)
{
	pthread_t busy = start_thread(use_every_path, NULL);

	for (int i = 0; i < 100; i++) {
		/* Otherwise the thread might go from one dump to the next, and never allocate. */
		for (unsigned before = rounds; rounds - before < 2;)
			usleep(200);
		CHECK(pthread_kill(busy, SIGURG) == 0);
	}
	stop = true;
	join_thread(busy);
}

enum { STACK_BYTES = 256 << 10 };

static void raise_dump_signal(void)
{
	take(100);
	CHECK(raise(SIGURG) == 0);
}

static void *raise_on_thread(void *unused)
{
	raise_dump_signal();
	return unused;
}

static void run_on_thread(char *stack)
{
	pthread_attr_t attributes;
	pthread_t thread;

	CHECK(pthread_attr_init(&attributes) == 0);
	CHECK(pthread_attr_setstack(&attributes, stack, STACK_BYTES) == 0);
	CHECK(pthread_create(&thread, &attributes, raise_on_thread, NULL) == 0);
	join_thread(thread);
}

static void run_in_coroutine(char *stack)
{
	ucontext_t outside, inside;

	CHECK(getcontext(&inside) == 0);
	inside.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = STACK_BYTES };
	inside.uc_link = &outside;
	makecontext(&inside, raise_dump_signal, 0);
	CHECK(swapcontext(&outside, &inside) == 0);
}

/* Another thread could unmap what lies above a stack at any moment, so nothing may read it. */
static void dump_below_untouched_page(void (*run_on)(char *stack))
{
	char *stack = mmap(NULL, 2L * STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned char state;

	CHECK(stack != MAP_FAILED);
	madvise(stack, 2L * STACK_BYTES, MADV_NOHUGEPAGE);
	run_on(stack);
	CHECK(mincore(stack + STACK_BYTES, 1, &state) == 0 && !(state & 1));
}

static void dump_on_own_stack(void)
{
	dump_below_untouched_page(run_on_thread);
}

static void dump_in_coroutine(void)
{
	dump_below_untouched_page(run_in_coroutine);
}

/* Numerical programs trap on these. The run is long enough for a trend to be worked out. */
static void floating_point_traps(void)
{
	feclearexcept(FE_ALL_EXCEPT);
	int traps = feenableexcept(FE_ALL_EXCEPT) < 0 ? 0 : FE_ALL_EXCEPT;

	for (int i = 0; i < 500; i++) {
		churn(3001);
		usleep(1000);
	}
	raise_dump_signal();
	CHECK(fegetexcept() == traps && !fetestexcept(FE_ALL_EXCEPT));
}

SCENES(SCENE(dump_on_own_stack), SCENE(dump_in_coroutine), SCENE(floating_point_traps),
       EARLY_SCENE(early_handlers, install_handlers), SCENE(late_handlers),
       SCENE(print_dispositions), EARLY_SCENE(ignored_signal, ignore_dump_signal),
       SCENE(awaited_signal), SCENE(dump_on_smallest_stack), SCENE(dump_on_alternate_stack),
       SCENE(dump_with_sigpipe_pending), SCENE(dumps_inside_malloc), SCENE(reraised_signal),
       SCENE(dumps_after_the_default_is_put_back));
