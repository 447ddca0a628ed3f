/*
 * Runs the cases that its arguments name. Those of this file leak or make a peak, and a comment
 * "line: NAME" marks the line that a gate must blame.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <iconv.h>
#include <locale.h>
#include <netdb.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

enum { MIB = 1 << 20 };

void *volatile kept;

void leak_block(void)
{
	lose(malloc(40)); /* line: malloc */
}

static void leak_text(void)
{
	lose(strdup("thirty-nine letters and one ending zero")); /* line: strdup */
}

static void leak_formatted(void)
{
	char *text;

	require(asprintf(&text, "%39d", 1) > 0); /* line: asprintf */
}

static void leak_line(void)
{
	char *line = NULL;
	size_t capacity = 0;

	require(getline(&line, &capacity, stdin) < 0); /* line: getline */
}

static void leak_stream(void)
{
	lose(fopen("/dev/null", "r")); /* line: fopen */
}

static void leak_directory(void)
{
	lose(opendir("/")); /* line: opendir */
}

static void leak_path(void)
{
	lose(realpath("/", NULL)); /* line: realpath */
}

struct addrinfo *look_up_localhost(void)
{
	struct addrinfo *found;

	require(!getaddrinfo("localhost", "80", NULL, &found)); /* line: getaddrinfo */
	return found;
}

static void leak_addresses(void)
{
	lose(look_up_localhost());
}

static void leak_locale(void)
{
	lose(newlocale(LC_ALL_MASK, "C.UTF-8", NULL)); /* line: newlocale */
}

static void leak_converter(void)
{
	lose(iconv_open("UTF-16", "ISO-8859-2")); /* line: iconv_open */
}

static void leak_pattern(void)
{
	regex_t pattern;

	require(!regcomp(&pattern, "a", 0)); /* line: regcomp */
}

/* The compiler makes this a jump, so the block's stack has no frame of the program. */
static void *return_block(void *unused)
{
	(void)unused;
	return malloc(40);
}

static void leak_in_thread(void)
{
	run_thread(return_block);
}

static void leak_in_child(void)
{
	if (!fork()) {
		lose(malloc(40)); /* line: child */
		_exit(0);
	}
	require(wait(NULL) > 0);
}

static void leak_in_plugin(void)
{
	require(!setenv("PLUGIN_LEAKS", "1", 1) && dlopen(PLUGIN, RTLD_NOW));
}

static void leak_in_handler(void)
{
	require(!atexit(leak_block));
}

static void keep_block(void)
{
	keep(malloc(40)); /* line: reachable */
}

/* The ways in which users of LeakSanitizer accept a leak. */
void __lsan_ignore_object(const void *block) __attribute__((weak));
const char *__lsan_default_suppressions(void);

__attribute__((used)) const char *__lsan_default_suppressions(void)
{
	return getenv("KNOWS_LEAKS") ? "leak:unrelated\nleak:^leak_text$\n" : NULL;
}

static void leak_ignored(void)
{
	keep(malloc(9));
	__lsan_ignore_object(kept);
	kept = NULL;
}

/* The allocator gives the leak the address of the block that was accepted. */
static void leak_after_ignored(void)
{
	keep(malloc(9));
	__lsan_ignore_object(kept);
	free(kept);
	keep(malloc(9));
	kept = NULL;
}

static void make_registry(void)
{
	keep(calloc(1, sizeof(void *)));
}

static void leak_registry(void)
{
	make_registry();
	*(void *volatile *)kept = malloc(100);
	kept = NULL;
}

/* The path of the plugin is relative, and then the plugin is gone or the directory is another. */
static void leak_in_local_plugin(void)
{
	void *plugin = setenv("PLUGIN_LEAKS", "1", 1) ? NULL : dlopen("./local.so", RTLD_NOW);

	require(plugin != NULL);
	require(getenv("UNLINK") ? !dlclose(plugin) && !unlink("local.so") : !chdir("/"));
}

enum { HANDED_BLOCKS = 4000 };

static void *volatile handed[HANDED_BLOCKS];

static void *replace_blocks(void *unused)
{
	for (int i = 0; i < HANDED_BLOCKS; i++) {
		free(handed[i]);
		handed[i] = malloc(100);
	}
	return unused;
}

/* Frees of another thread's blocks give the peak an error. The threads take turns. */
static void hand_blocks_over(void)
{
	replace_blocks(NULL);
	run_thread(replace_blocks);
}

static void grow_block(void)
{
	keep(malloc((size_t)100 * MIB));
	keep(realloc(kept, (size_t)101 * MIB)); /* line: realloc */
	free(kept);
}

static void spike(void)
{
	keep(malloc((size_t)64 * MIB)); /* line: spike */
	free(kept);
}

static void touch_mapping(void)
{
	size_t bytes = (size_t)64 * MIB;
	void *memory =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED && !munmap(memset(memory, 1, bytes), bytes));
}

static const struct gate_case blamed_cases[] = {
	{ "malloc", leak_block },
	{ "strdup", leak_text },
	{ "asprintf", leak_formatted },
	{ "getline", leak_line },
	{ "fopen", leak_stream },
	{ "opendir", leak_directory },
	{ "realpath", leak_path },
	{ "getaddrinfo", leak_addresses },
	{ "newlocale", leak_locale },
	{ "iconv_open", leak_converter },
	{ "regcomp", leak_pattern },
	{ "thread", leak_in_thread },
	{ "child", leak_in_child },
	{ "plugin", leak_in_plugin },
	{ "atexit", leak_in_handler },
	{ "reachable", keep_block },
	{ "ignored", leak_ignored },
	{ "after_ignored", leak_after_ignored },
	{ "registry", leak_registry },
	{ "local_plugin", leak_in_local_plugin },
	{ "handoff", hand_blocks_over },
	{ "realloc", grow_block },
	{ "spike", spike },
	{ "mapping", touch_mapping },
	{ 0 },
};

static const struct gate_case *find_case(const char *name)
{
	const struct gate_case *lists[] = { clean_cases, blamed_cases, life_cases, stack_cases };

	for (size_t i = 0; i < sizeof(lists) / sizeof(void *); i++)
		for (const struct gate_case *one = lists[i]; one->name; one++)
			if (!strcmp(one->name, name))
				return one;
	_exit(STATUS_BROKEN);
}

int main(int argc, char **argv)
{
	for (int word = 1; word < argc; word++)
		find_case(argv[word])->run();
	return 0;
}
