#include "host.h"

#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

char **arguments;

static const struct scene *chosen;
static _Atomic size_t tally_count, tally_bytes;

void fail(const char *file, int line, const char *condition)
{
	dprintf(STDOUT_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, condition, errno);
	_exit(99);
}

void *tallied(void *block, size_t size)
{
	CHECK(block);
	tally_count++;
	tally_bytes += size;
	return block;
}

void *take(size_t size)
{
	return memset(tallied(malloc(size), size), 'x', size);
}

void churn(size_t size)
{
	free(take(size));
}

/* Without a stream, which would allocate and make system calls of its own. */
void print_tally(void)
{
	char line[64];
	int length = snprintf(line, sizeof(line), "ok %zu %zu\n", tally_count, tally_bytes);

	CHECK(write(STDOUT_FILENO, line, length) == length);
}

bool is_filled(const void *block, int byte, size_t size)
{
	const unsigned char *bytes = block;

	return !size || (bytes[0] == byte && !memcmp(bytes, bytes + 1, size - 1));
}

long peak_resident_bytes(void)
{
	struct rusage usage;

	CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
	return usage.ru_maxrss * 1024;
}

long number_argument(int index)
{
	return strtol(arguments[index], NULL, 0);
}

pthread_t start_thread(void *(*routine)(void *), void *argument)
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
	return thread;
}

pthread_t start_small_thread(void *(*routine)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	CHECK(pthread_attr_init(&attributes) == 0);
	CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
	CHECK(pthread_create(&thread, &attributes, routine, argument) == 0);
	pthread_attr_destroy(&attributes);
	return thread;
}

void *join_thread(pthread_t thread)
{
	void *result;

	CHECK(pthread_join(thread, &result) == 0);
	return result;
}

void expect_exit(pid_t child, int status)
{
	int found;

	CHECK(child > 0 && waitpid(child, &found, __WALL) == child);
	CHECK(WIFEXITED(found) && WEXITSTATUS(found) == status);
}

void forbid_call(int number, uint32_t action, unsigned flags)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(*code), code };

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0);
}

static void choose_scene(int argc, char **argv)
{
	CHECK(argc > 1);
	for (chosen = scenes; chosen->name && strcmp(chosen->name, argv[1]) != 0;)
		chosen++;
	CHECK(chosen->name);
	arguments = argv + 2;
	if (chosen->early)
		chosen->early();
}

static void (*const preinit)(int, char **)
	__attribute__((used, section(".preinit_array"))) = choose_scene;

int main(void)
{
	chosen->play();
	print_tally();
	return 0;
}
