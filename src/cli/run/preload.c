#include "cli/run/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/options.h"
#include "cli/common/cli.h"
#include "store/directory.h"

#define LIBRARY "libheapledger.so"
#define JEMALLOC "libjemalloc.so.2"
#define BUILT_IN "/src/cli"
#define SEPARATORS " :"

/* Writes the relative path from the command's directory to the library's, such as ../lib64. */
static void write_relative_libdir(struct writer *out)
{
	const char *from = INSTALL_BINDIR "/", *to = INSTALL_LIBDIR "/";
	size_t shared = 0;

	for (size_t i = 0; from[i] && from[i] == to[i]; i++)
		if (from[i] == '/')
			shared = i + 1;
	for (from += shared; *from; from++)
		writer_text(out, *from == '/' ? "../" : "");
	writer_text(out, to + shared);
}

bool preload_find_library(char path[PATH_MAX])
{
	char own[PATH_MAX] = INSTALL_BINDIR "/", beside[PATH_MAX];
	struct writer out = writer_fixed(beside, sizeof(beside));
	ssize_t length = readlink("/proc/self/exe", own, sizeof(own) - 1);

	if (length > 0)
		own[length] = '\0';
	*strrchr(own, '/') = '\0';
	writer_format(&out, "%s/", own);
	if (strlen(own) >= strlen(BUILT_IN) &&
	    !strcmp(own + strlen(own) - strlen(BUILT_IN), BUILT_IN))
		writer_text(&out, "../");
	else
		write_relative_libdir(&out);
	writer_text(&out, LIBRARY);
	if (realpath(beside, path) || realpath(INSTALL_LIBDIR "/" LIBRARY, path))
		return true;
	cli_fail("cannot find the library at %s: install heapledger again, or move its bin and lib "
		 "directories together",
		 beside);
	return false;
}

/*
 * LD_PRELOAD has no quoting, so a path with a separator in it needs a symbolic link. The link is
 * left in place, because a daemon may outlive this command.
 */
static bool replace_with_link(char path[PATH_MAX])
{
	char home[64], link[128], reason[256] = "", existing[PATH_MAX] = "";
	struct writer why = writer_fixed(reason, sizeof(reason));

	snprintf(home, sizeof(home), OPTION_DIRECTORY_PREFIX "%u", geteuid());
	snprintf(link, sizeof(link), "%s/libheapledger-%08x.so", home,
		 libdeflate_crc32(0, path, strlen(path)));
	int directory = directory_open(home, &why);

	if (directory >= 0) {
		close(directory);
		if (symlink(path, link) < 0)
			writer_text(&why, strerror(errno));
		if (readlink(link, existing, sizeof(existing) - 1) > 0 && !strcmp(existing, path))
			return writer_print(path, PATH_MAX, "%s", link);
	}
	cli_fail("LD_PRELOAD cannot hold the path %s, and no link to it can be made (%s): install "
		 "heapledger under a path without spaces, colons and $",
		 path, reason);
	return false;
}

/* jemalloc cannot be opened with dlopen, so the loader is asked what it would load, as ldd does. */
static bool loader_finds_jemalloc(void)
{
	char *search_path = NULL, *line = NULL;
	const char *inherited = getenv("LD_LIBRARY_PATH");
	posix_spawn_file_actions_t actions;
	size_t capacity = 0;
	bool found = false;
	int ends[2];
	pid_t loader;

	/* If this fails, the loader reports a missing library when the program starts. */
	if (pipe2(ends, O_CLOEXEC) < 0 ||
	    asprintf(&search_path, "LD_LIBRARY_PATH=%s", inherited ? inherited : "") < 0)
		return true;
	char *words[] = { "heapledger", "--version", NULL };
	char *variables[] = { "LD_TRACE_LOADED_OBJECTS=1", ("LD_PRELOAD=" JEMALLOC), search_path,
			      NULL };

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
	int error = posix_spawn(&loader, "/proc/self/exe", &actions, NULL, words, variables);
	FILE *trace = cli_must(fdopen(ends[0], "r"));

	close(ends[1]);
	while (getline(&line, &capacity, trace) > 0)
		found |= strstr(line, JEMALLOC " => /") != NULL;
	if (!error)
		waitpid(loader, NULL, 0);
	fclose(trace);
	posix_spawn_file_actions_destroy(&actions);
	free(search_path);
	free(line);
	return found || error;
}

/* Another copy of the library would count each block again. Returns whether jemalloc is there. */
static bool append_inherited(struct writer *list, struct arena *arena)
{
	const char *inherited = getenv("LD_PRELOAD");
	char *rest = (char *)arena_text(arena, inherited ? inherited : "");
	bool has_jemalloc = false;

	for (const char *entry; (entry = strtok_r(rest, SEPARATORS, &rest));) {
		has_jemalloc |= !strncmp(basename(entry), "libjemalloc.", strlen("libjemalloc."));
		if (strncmp(basename(entry), "libheapledger", strlen("libheapledger")) != 0)
			writer_format(list, ":%s", entry);
	}
	return has_jemalloc;
}

/* Ours comes first: an allocator that is preloaded before it would hide every call. */
static bool set_preload(const char *library, bool jemalloc, struct arena *arena)
{
	struct writer list = writer_growing(arena);

	writer_text(&list, library);
	if (!append_inherited(&list, arena) && jemalloc) {
		if (!loader_finds_jemalloc()) {
			cli_fail("cannot find " JEMALLOC
				 ": install jemalloc (libjemalloc2 on Debian), "
				 "or name its directory in LD_LIBRARY_PATH");
			return false;
		}
		writer_text(&list, ":" JEMALLOC);
	}
	setenv("LD_PRELOAD", list.text, 1);
	return true;
}

/* The last setting wins, so the user's own stay in force. */
static void set_profiling(struct arena *arena)
{
	const char *inherited = getenv("MALLOC_CONF");
	struct writer settings = writer_growing(arena);

	writer_text(&settings, "prof:true,prof_active:true");
	if (inherited && *inherited)
		writer_format(&settings, ",%s", inherited);
	setenv("MALLOC_CONF", settings.text, 1);
}

bool preload_set_up(bool jemalloc, bool profile)
{
	struct arena arena = { 0 };
	char library[PATH_MAX];
	bool done = preload_find_library(library) &&
		    (!strpbrk(library, SEPARATORS "$") || replace_with_link(library)) &&
		    set_preload(library, jemalloc || profile, &arena);

	if (done && profile)
		set_profiling(&arena);
	arena_release(&arena);
	return done;
}
