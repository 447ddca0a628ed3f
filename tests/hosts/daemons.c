/* Programs that change their descriptors, directory, user, root or resource limits. */
#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>

#include "host.h"

enum { NOBODY = 65534, DESCRIPTORS = 256 };

static void keep_100(void)
{
	take(100);
}

static void close_descriptors(void)
{
	for (int fd = STDERR_FILENO; fd < DESCRIPTORS; fd++)
		close(fd);
	CHECK(chdir("/") == 0);
	keep_100();
}

/* The argument is a data file, which gets every number from stderr's on. */
static void reuse_descriptors(void)
{
	int data = open(arguments[0], O_WRONLY | O_CREAT | O_TRUNC, 0600);

	CHECK(data >= 0);
	for (int fd = STDERR_FILENO; fd < DESCRIPTORS; fd++)
		CHECK(dup2(data, fd) == fd);
	CHECK(write(STDERR_FILENO, "data", 4) == 4);
	keep_100();
}

static void reuse_descriptors_at_exit(void)
{
	CHECK(atexit(reuse_descriptors) == 0);
}

static void close_stderr(void)
{
	CHECK(fclose(stderr) == 0);
}

/* As ls and cat do. */
static void close_stderr_at_exit(void)
{
	CHECK(atexit(close_stderr) == 0);
	keep_100();
}

static void *leave(void *unused)
{
	print_tally();
	exit(0);
	return unused;
}

static void close_stderr_at_exit_of_worker(void)
{
	close_stderr_at_exit();
	join_thread(start_thread(leave, NULL));
}

/* Anyone but root gets the privileges from a user namespace, where they are called nobody. */
static void gain_privileges(void)
{
	uid_t outside = geteuid();
	char map[32];

	if (!outside)
		return;
	CHECK(unshare(CLONE_NEWUSER) == 0 && "this test needs root or user namespaces");
	int fd = open("/proc/self/uid_map", O_WRONLY);
	int length = snprintf(map, sizeof(map), "%d %u 1", NOBODY, outside);

	CHECK(write(fd, map, length) == length && close(fd) == 0);
}

static void *keep_200(void *unused)
{
	take(200);
	return unused;
}

static void change_user(void)
{
	keep_100();
	gain_privileges();
	CHECK(setuid(NOBODY) == 0);
	keep_200(NULL);
}

/* The argument is an empty directory. Each process there keeps 200 bytes from a thread. */
static void change_root(void)
{
	keep_100();
	gain_privileges();
	CHECK(chroot(arguments[0]) == 0 && chdir("/") == 0);
	pid_t child = fork();

	join_thread(start_thread(keep_200, NULL));
	if (!child)
		_exit(0);
	expect_exit(child, 0);
}

/* Returns the limit that was in force. */
static rlim_t set_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	CHECK(getrlimit(resource, &limit) == 0);
	CHECK(setrlimit(resource, &(struct rlimit){ value, limit.rlim_max }) == 0);
	return limit.rlim_cur;
}

static void *start_without_address_space(void *foreign)
{
	rlim_t before = set_limit(RLIMIT_AS, 0);

	free(foreign);
	void *small = malloc(64), *big = malloc(1 << 30);

	CHECK(!big && errno == ENOMEM);
	set_limit(RLIMIT_AS, before);
	free(small);
	churn(1 << 20);
	return NULL;
}

static void thread_without_address_space(void)
{
	join_thread(start_thread(start_without_address_space, take(64)));
}

static void exit_without_address_space(void)
{
	keep_100();
	set_limit(RLIMIT_AS, 0);
}

static void child_without_address_space(void)
{
	churn(100);
	pid_t child = fork();

	if (!child) {
		set_limit(RLIMIT_AS, 0);
		churn(100);
		_exit(0);
	}
	expect_exit(child, 0);
}

/* Each name takes room in the ledger, and the blocks need no more of the heap. */
static void many_names(void)
{
	for (int i = 0; i < 1000; i++) {
		char name[16];

		snprintf(name, sizeof(name), "%dth", i);
		CHECK(pthread_setname_np(pthread_self(), name) == 0);
		churn(100);
	}
	keep_100();
}

/* The argument is the number of calls that follow the last name. */
static void calls_after_many_names(void)
{
	many_names();
	for (long i = 0; i < number_argument(0); i++)
		churn(32);
}

static void many_names_without_address_space(void)
{
	churn(100);
	rlim_t before = set_limit(RLIMIT_AS, 0);

	many_names();
	set_limit(RLIMIT_AS, before);
}

static void no_file_size(void)
{
	set_limit(RLIMIT_FSIZE, 0);
	many_names();
}

static void no_descriptor_left(void)
{
	set_limit(RLIMIT_NOFILE, 3);
	join_thread(start_thread(keep_200, NULL));
}

static void list_directory(const char *path, bool with_names)
{
	DIR *directory = opendir(path);

	CHECK(directory);
	for (const struct dirent *entry; (entry = readdir(directory));)
		dprintf(STDOUT_FILENO, "%s %s\n", path, with_names ? entry->d_name : "entry");
	closedir(directory);
}

/* unshare(CLONE_THREAD) works only with one thread. EPERM is a container that forbids the call. */
static void look_around(void)
{
	churn(64);
	CHECK(unshare(CLONE_THREAD) == 0 || errno == EPERM);
	list_directory("/proc/self/task", false);
	join_thread(start_thread(keep_200, NULL));
	list_directory("/proc/self/fd", true);
}

SCENES(SCENE(keep_100), SCENE(close_descriptors), SCENE(reuse_descriptors),
       SCENE(reuse_descriptors_at_exit), SCENE(close_stderr_at_exit),
       SCENE(close_stderr_at_exit_of_worker), SCENE(change_user), SCENE(change_root),
       SCENE(thread_without_address_space), SCENE(exit_without_address_space),
       SCENE(child_without_address_space), SCENE(many_names), SCENE(calls_after_many_names),
       SCENE(many_names_without_address_space), SCENE(no_file_size), SCENE(no_descriptor_left),
       SCENE(look_around));
