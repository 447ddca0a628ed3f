/*
 * Runs the cases that its arguments name. The use_ functions free all that is theirs to free.
 * A comment "line: NAME" marks the line that a gate must blame.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <glob.h>
#include <grp.h>
#include <iconv.h>
#include <libintl.h>
#include <locale.h>
#include <netdb.h>
#include <pthread.h>
#include <pwd.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#define PLUGIN "libgates_plugin.so"

enum { MIB = 1 << 20, STATUS_BROKEN = 99 };

static void *volatile kept;

static void require(int condition)
{
	if (!condition)
		_exit(STATUS_BROKEN);
}

static void keep(void *block)
{
	require(block != NULL);
	kept = block;
}

static void lose(void *block)
{
	keep(block);
	kept = NULL;
}

static void use_stdio(void)
{
	FILE *file = fopen("/proc/self/stat", "r");

	require(file && fgetc(file) != EOF && !fclose(file));
	printf("%d\n", getchar());
	perror("stdio");
}

static void use_wide_stdio(void)
{
	require(setlocale(LC_ALL, "C.UTF-8") && wprintf(L"\u00e9\n") > 0);
}

static void *use_many_keys(void *value)
{
	pthread_key_t key;

	for (int i = 0; i < 40; i++)
		require(!pthread_key_create(&key, NULL) && !pthread_setspecific(key, value));
	return NULL;
}

static void *exit_thread(void *unused)
{
	pthread_exit(unused);
}

static void run_thread(void *(*function)(void *))
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, function, stdin) && !pthread_join(thread, NULL));
}

static void use_threads(void)
{
	run_thread(use_many_keys);
	run_thread(exit_thread);
	use_many_keys(stdin);
}

static void use_locales(void)
{
	wchar_t wide[4];

	freelocale(newlocale(LC_ALL_MASK, "C.UTF-8", NULL));
	require(setlocale(LC_ALL, "C.UTF-8") && mbstowcs(wide, "\u00e9", 4) == 1);
	require(!setenv("LANGUAGE", "de", 1) && bindtextdomain("cases", "/") &&
		textdomain("cases"));
	require(gettext("text") && strerror(1) && strerror(12345) && strsignal(SIGRTMIN + 1));
}

static void use_iconv(void)
{
	require(!iconv_close(iconv_open("UTF-16", "ISO-8859-2")));
}

static void use_users(void)
{
	gid_t groups[8];
	int count = 8;

	require(getpwnam("root") && getgrgid(0) && !getpwnam("no such user"));
	getgrouplist("root", 0, groups, &count);
	setpwent();
	require(getpwent() != NULL);
	endpwent();
}

static struct addrinfo *look_up_localhost(void)
{
	struct addrinfo *found;

	require(!getaddrinfo("localhost", "80", NULL, &found)); /* line: getaddrinfo */
	return found;
}

static void use_hosts(void)
{
	freeaddrinfo(look_up_localhost());
	require(gethostbyname("localhost") != NULL);
	getservbyname("http", "tcp");
	getprotobyname("tcp");
}

static void use_dlopen(void)
{
	void *frames[4];

	require(!dlclose(dlopen("libm.so.6", RTLD_NOW)) && dlopen(PLUGIN, RTLD_NOW | RTLD_GLOBAL));
	require(!dlopen("no such library", RTLD_NOW) && dlerror());
	require(!dlsym(RTLD_DEFAULT, "no such symbol") && backtrace(frames, 4));
}

static void use_time(void)
{
	time_t now = time(NULL);
	struct tm parts;
	char text[64];

	require(localtime_r(&now, &parts) && !setenv("TZ", "EST5EDT", 1) && localtime(&now));
	require(!setenv("TZ", "CET-1", 1) && mktime(&parts) > 0);
	require(!setenv("TZ", "JST-9", 1) && ctime(&now) && strftime(text, 64, "%A %Z", &parts));
}

static void use_environment(void)
{
	static char entry[] = "THIRD=3";

	require(!setenv("FIRST", "1", 1) && !setenv("FIRST", "2", 1) && !putenv(entry));
}

static void do_nothing(void)
{
}

static void use_handlers(void)
{
	for (int i = 0; i < 100; i++)
		require(!atexit(do_nothing) && !at_quick_exit(do_nothing) &&
			!pthread_atfork(do_nothing, NULL, NULL));
}

static void use_patterns(void)
{
	regex_t pattern;
	glob_t found;

	require(setlocale(LC_ALL, "C.UTF-8") && !regcomp(&pattern, "[a-z]+", REG_EXTENDED));
	require(!regexec(&pattern, "\u00e9a", 0, NULL, 0) &&
		!glob("~root", GLOB_TILDE, NULL, &found));
	regfree(&pattern);
	globfree(&found);
}

static void leak_block(void)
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

static void exit_while_holding(void)
{
	void *volatile block = malloc(40);

	exit(block ? 0 : STATUS_BROKEN);
}

static void *outlive_main(void *main_thread)
{
	require(!pthread_join((pthread_t)main_thread, NULL));
	leak_block();
	return NULL;
}

/* The process exits when its last thread ends. */
static void end_main_thread(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, outlive_main, (void *)pthread_self()));
	pthread_exit(NULL);
}

static void exit_now(int number)
{
	(void)number;
	_exit(0);
}

static void exit_in_handler(void)
{
	void *volatile block = malloc(7);

	require(signal(SIGTERM, exit_now) != SIG_ERR && !raise(SIGTERM));
	free(block);
}

static void *churn(void *unused)
{
	for (void *volatile block = NULL;; block = malloc(100))
		free(block);
	return unused;
}

static void start_busy_thread(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, churn, NULL));
}

static void fork_and_exit(void)
{
	if (!fork()) {
		free(strdup("child"));
		exit(0);
	}
	require(wait(NULL) > 0);
}

/* Prints its pid, and waits for the end of its input. */
static void wait_for_input(void)
{
	char byte;

	require(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0 && read(STDIN_FILENO, &byte, 1) >= 0);
}

/* Loses one byte in each of 2 to the power of `levels` stacks. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void branch(int levels, int padding)
{
	if (padding) {
		branch(levels, padding - 1);
	} else if (levels) {
		branch(levels - 1, 0);
		kept = NULL;
		branch(levels - 1, 0);
	} else {
		lose(malloc(1));
	}
	kept = NULL;
}

static void leak_everywhere(void)
{
	branch(13, 12);
}

static void leak_deep(void)
{
	branch(0, 300);
}

static void *volatile held[40000];

/* NOLINTNEXTLINE(misc-no-recursion) */
static __attribute__((noinline)) void hold_by_path(size_t index, size_t bit)
{
	if (!bit) {
		held[index] = malloc(5000);
	} else if (index & bit) {
		hold_by_path(index, bit / 2);
		kept = NULL;
	} else {
		hold_by_path(index, bit / 2);
		kept = stdin;
	}
}

/* Each child inherits a stack for every block, allocates once, and calls exec. */
static void exec_with_many_stacks(void)
{
	for (size_t i = 0; i < sizeof(held) / sizeof(*held); i++)
		hold_by_path(i, 1 << 19);
	for (int i = 0; i < 10; i++) {
		if (!fork()) {
			keep(malloc(10));
			require(execl("/bin/true", "true", NULL) == 0);
		}
	}
	while (wait(NULL) > 0)
		continue;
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

/* Forks twice, as many daemons do. */
static void become_daemon(void)
{
	require(!daemon(1, 1));
	require(!daemon(1, 1));
	wait_for_input();
}

static void die(void)
{
	raise(SIGKILL);
}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	{ "stdio", use_stdio },
	{ "wide_stdio", use_wide_stdio },
	{ "threads", use_threads },
	{ "locales", use_locales },
	{ "iconv", use_iconv },
	{ "users", use_users },
	{ "hosts", use_hosts },
	{ "dlopen", use_dlopen },
	{ "time", use_time },
	{ "environment", use_environment },
	{ "handlers", use_handlers },
	{ "patterns", use_patterns },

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
	{ "exit", exit_while_holding },
	{ "end_main", end_main_thread },
	{ "exit_in_handler", exit_in_handler },
	{ "busy", start_busy_thread },
	{ "fork", fork_and_exit },
	{ "wait", wait_for_input },
	{ "deep", leak_deep },
	{ "many_stacks_then_exec", exec_with_many_stacks },
	{ "local_plugin", leak_in_local_plugin },
	{ "forest", leak_everywhere },
	{ "handoff", hand_blocks_over },
	{ "realloc", grow_block },
	{ "spike", spike },
	{ "mapping", touch_mapping },
	{ "daemon", become_daemon },
	{ "die", die },
};

int main(int argc, char **argv)
{
	for (int word = 1; word < argc; word++) {
		size_t i = 0;

		while (strcmp(argv[word], cases[i].name) != 0)
			require(++i < sizeof(cases) / sizeof(*cases));
		cases[i].run();
	}
	return 0;
}
