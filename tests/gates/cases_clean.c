/* Cases that use libc, and free all that is theirs to free. */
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
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "cases.h"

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

const struct gate_case clean_cases[] = {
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
	{ 0 },
};
