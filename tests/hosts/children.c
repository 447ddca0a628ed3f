/* Every way to make a process. */
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "host.h"

static _Atomic bool stop;

static pid_t raw_clone(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static pid_t split(const char *way)
{
	if (!strcmp(way, "fork"))
		return fork();
	return !strcmp(way, "_Fork") ? _Fork() : raw_clone();
}

/* The child frees 1,000 and 8,192 inherited bytes, grows an inherited 10 to 300 and keeps that. */
static void inherit(void)
{
	void *plain = take(1000), *pages = tallied(valloc(8192), 8192), *grown = take(10);
	pid_t child = split(arguments[0]);

	free(plain);
	free(pages);
	if (!child) {
		CHECK(is_filled(tallied(realloc(grown, 300), 300), 'x', 10));
		exit(7);
	}
	expect_exit(child, 7);
	free(grown);
}

/* The child makes a grandchild before it uses the heap. They keep 100 and 200 bytes. */
static void generations(void)
{
	pid_t child = split(arguments[0]);

	if (!child) {
		pid_t grandchild = split(arguments[1]);

		if (grandchild)
			expect_exit(grandchild, 0);
		take(grandchild ? 100 : 200);
		_exit(0);
	}
	expect_exit(child, 0);
	churn(10);
}

static void churn_in_handler(void)
{
	churn(48);
}

/* Handlers that are registered this early run inside any lock that an interposer takes. */
static void register_handlers(void)
{
	/* The allocator must register its own first. */
	churn(1);
	CHECK(pthread_atfork(churn_in_handler, churn_in_handler, churn_in_handler) == 0);
}

static void *keep_busy(void *unused)
{
	while (!stop)
		free(malloc(64));
	return unused;
}

static void *churn_64(void *unused)
{
	churn(64);
	return unused;
}

static void fork_among_threads(void)
{
	pthread_t busy = start_thread(keep_busy, NULL);

	for (int i = 0; i < 50; i++) {
		pid_t child = fork();

		if (!child) {
			join_thread(start_thread(churn_64, NULL));
			_exit(0);
		}
		expect_exit(child, 0);
	}
	stop = true;
	join_thread(busy);
}

static void *hold_heap_locks(void *unused)
{
	while (!stop)
		free(malloc(100000));
	return unused;
}

/* The heap may be locked for ever in these children, which only leave. */
static void bare_fork_among_threads(void)
{
	pthread_t busy = start_thread(hold_heap_locks, NULL);

	for (int i = 0; i < 50; i++) {
		pid_t child = split(arguments[0]);

		if (!child)
			_exit(0);
		expect_exit(child, 0);
	}
	stop = true;
	join_thread(busy);
}

static void *fork_and_keep_100(void *unused)
{
	pid_t child = fork();

	take(100);
	if (!child)
		exit(0);
	expect_exit(child, 0);
	return unused;
}

static void fork_on_smallest_stack(void)
{
	join_thread(start_small_thread(fork_and_keep_100, NULL));
}

static pid_t vfork_missing_program(void)
{
	pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)

	if (!child) {
		execl("/nonexistent/program", "program", NULL);
		_exit(127);
	}
	return child;
}

/* A vfork child that fails to exec calls _exit in its parent's memory. */
static void failed_vfork(void)
{
	void *kept = take(100);

	for (int i = 0; i < 5; i++) {
		expect_exit(vfork_missing_program(), 127);
		churn(64);
	}
	free(kept);
}

static void failed_vfork_in_child(void)
{
	pid_t child = fork();

	if (!child) {
		expect_exit(vfork_missing_program(), 127);
		take(100);
		_exit(0);
	}
	expect_exit(child, 0);
	churn(10);
}

static void keep_300(void)
{
	take(300);
}

static void spawn(void)
{
	char *words[] = { "children", "keep_300", NULL };
	pid_t child;

	churn(10);
	CHECK(posix_spawn(&child, "/nonexistent/program", NULL, NULL, words, environ) == ENOENT);
	CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, words, environ) == 0);
	expect_exit(child, 0);
	CHECK(WEXITSTATUS(system("exit 3")) == 3);
}

static void replace_image(void)
{
	take(5000);
	execl("/nonexistent/program", "program", NULL);
	execl("/proc/self/exe", "children", "keep_300", NULL);
}

/* libc's daemon ends the parent without going through any exported exit. */
static void libc_daemon(void)
{
	take(100);
	CHECK(daemon(false, true) == 0);
	take(200);
}

static const char *target_of(const char *link)
{
	static char target[4096];
	ssize_t length = readlink(link, target, sizeof(target) - 1);

	target[length < 0 ? 0 : length] = '\0';
	return strncmp(target, "pipe:", 5) ? target : "a pipe";
}

static void say_child_handler_ran(void)
{
	dprintf(STDOUT_FILENO, "the fork handler ran\n");
}

/* Prints all that daemon has changed. The arguments are daemon's own. */
static void daemon_looks_around(void)
{
	int output = dup(STDOUT_FILENO);

	CHECK(pthread_atfork(NULL, NULL, say_child_handler_ran) == 0);
	CHECK(daemon((int)number_argument(0), (int)number_argument(1)) == 0);
	dprintf(output, "leads a session: %d, in %s\n", getsid(0) == getpid(),
		target_of("/proc/self/cwd"));
	for (int fd = 0; fd <= output + 1; fd++) {
		char link[32];

		snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
		dprintf(output, "%d: %s, flags %d\n", fd, target_of(link), fcntl(fd, F_GETFD));
	}
	take(200);
	CHECK(dup2(output, STDOUT_FILENO) == STDOUT_FILENO);
}

static int leave_at_once(void *unused)
{
	(void)unused;
	_exit(7);
}

static char *top_of_guarded_stack(size_t bytes)
{
	size_t guard = 4L * getpagesize();
	char *start = mmap(NULL, guard + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED && mprotect(start + guard, bytes, PROT_READ | PROT_WRITE) == 0);
	return start + guard + bytes;
}

/* The argument is the size of the stack. */
static void leave_on_small_stack(void)
{
	churn(10);
	expect_exit(clone(leave_at_once, top_of_guarded_stack(number_argument(0)), SIGCHLD, NULL),
		    7);
}

static int allocate_and_die(void *unused)
{
	(void)unused;
	take(100);
	return kill(getpid(), SIGKILL);
}

static pid_t die_on_stack(char *top)
{
	int status;
	pid_t pid = waitpid(clone(allocate_and_die, top, SIGCHLD, NULL), &status, 0);

	CHECK(pid > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	return pid;
}

/* Chance decides which child sweeps, so they die until the ledger of the first is gone. */
static void die_on_small_stacks(void)
{
	char *top = top_of_guarded_stack(6 << 10), first[4096];

	churn(10);
	snprintf(first, sizeof(first), "%s/%d.ledger", getenv("HEAPLEDGER_DIR"), die_on_stack(top));
	for (int i = 0; access(first, F_OK) == 0; i++) {
		CHECK(i < 10000);
		die_on_stack(top);
	}
}

/* Each forks the next and leaves. The last frees a block of the first, and keeps its own. */
static void chain(void)
{
	void *inherited = take(5000);

	CHECK(prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
	if (fork()) {
		for (int status; wait(&status) > 0;)
			CHECK(status == 0);
		return;
	}
	for (long i = 1; i < number_argument(0); i++)
		if (fork())
			syscall(SYS_exit_group, 0);
	take(7000);
	free(inherited);
	_exit(0);
}

SCENES(SCENE(leave_on_small_stack), SCENE(die_on_small_stacks), SCENE(chain), SCENE(inherit),
       SCENE(generations), EARLY_SCENE(fork_among_threads, register_handlers),
       SCENE(bare_fork_among_threads), SCENE(fork_on_smallest_stack), SCENE(failed_vfork),
       SCENE(failed_vfork_in_child), SCENE(keep_300), SCENE(spawn), SCENE(replace_image),
       SCENE(libc_daemon), SCENE(daemon_looks_around));
