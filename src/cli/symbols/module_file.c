#include "cli/symbols/module_file.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"

struct lookup {
	const struct module_row *module;
	struct binary_search search;
	char installed[PATH_MAX]; /* the module's path under the root */
	struct binary *found;
	const char *fault; /* of the first place that was tried */
};

static const char *check_build(const struct lookup *lookup, const struct binary *binary)
{
	const struct module_row *module = lookup->module;
	const struct stat *file = binary_status(binary);

	if (module->build_id)
		return binary_has_build_id(binary, module->build_id) ?
			       NULL :
			       "it is now another build (--root or --debug-dir says where the "
			       "old one is)";
	if (module->file_bytes == FIGURE_NULL)
		return "nothing tells which build of it the program had loaded";
	if (file->st_size != module->file_bytes)
		return "it has no build id, and its size has changed since the program loaded it";
	/* The times are compared as doubles, since jq rounds the large integers in a dump. */
	if (!lookup->search.trust_files &&
	    (double)(file->st_mtim.tv_sec * NS_PER_SECOND + file->st_mtim.tv_nsec) !=
		    (double)module->file_mtime_ns)
		return "it has no build id, and its time has changed since the program loaded it "
		       "(if it is a true copy, pass --trust-files)";
	return NULL;
}

static void try_file(struct lookup *lookup, const char *path, const char *name)
{
	const char *fault;

	if (lookup->found)
		return;
	struct binary *binary = binary_open(path, name, &lookup->search, &fault);

	if (binary && !(fault = check_build(lookup, binary)))
		lookup->found = binary;
	else
		binary_close(binary);
	if (!lookup->fault)
		lookup->fault = fault;
}

static void try_under(struct lookup *lookup, const char *directory, const char *separator,
		      const char *name)
{
	char path[PATH_MAX];

	if (directory &&
	    snprintf(path, sizeof(path), "%s%s%s", directory, separator, name) < PATH_MAX)
		try_file(lookup, path, path);
}

/*
 * These links lead even to files that were deleted, but following one takes CAP_SYS_ADMIN or
 * CAP_CHECKPOINT_RESTORE. Anybody may read them, which finds a file that was renamed.
 */
static void try_mapped_files(struct lookup *lookup, int pid, const char *root)
{
	char directory[64], link[PATH_MAX], target[PATH_MAX], previous[PATH_MAX] = "";

	snprintf(directory, sizeof(directory), "/proc/%d/map_files", pid);
	DIR *links = opendir(directory);

	for (struct dirent *entry; links && !lookup->found && (entry = readdir(links));) {
		snprintf(link, sizeof(link), "%s/%s", directory, entry->d_name);
		ssize_t length = readlink(link, target, sizeof(target) - 1);

		if (length < 0)
			continue;
		target[length] = '\0';
		if (!strcmp(target, previous))
			continue;
		memcpy(previous, target, length + 1);
		try_under(lookup, root, "", target);
		try_file(lookup, link, lookup->installed);
	}
	if (links)
		closedir(links);
}

static void try_process(struct lookup *lookup, int pid, const char *root)
{
	char program[64];

	snprintf(program, sizeof(program), "/proc/%d/exe", pid);
	/* A size alone cannot pick one file out of many. */
	lookup->search.trust_files = false;
	try_file(lookup, program, lookup->installed);
	if (!lookup->found)
		try_mapped_files(lookup, pid, root);
}

struct binary *module_file_open(const struct module_row *module, int64_t running_pid,
				const struct binary_search *search, const char **fault)
{
	struct lookup lookup = { .module = module, .search = *search };
	const char *separator = module->module[0] == '/' ? "" : "/";
	char process_root[64];

	snprintf(process_root, sizeof(process_root), "/proc/%d/root", (int)running_pid);
	if (running_pid && !search->root)
		lookup.search.root = process_root;
	snprintf(lookup.installed, sizeof(lookup.installed), "%s%s",
		 lookup.search.root ? lookup.search.root : "", module->module);
	try_under(&lookup, search->root, separator, module->module);
	try_file(&lookup, module->module, module->module);
	try_under(&lookup, running_pid ? process_root : NULL, separator, module->module);
	try_under(&lookup, search->root, "/", basename(module->module));
	try_under(&lookup, search->debug_dir, "/", basename(module->module));
	if (running_pid && !lookup.found)
		try_process(&lookup, (int)running_pid, process_root);
	if (module->build_id && !lookup.found)
		lookup.found = binary_open_build(module->build_id, &lookup.search);
	*fault = lookup.fault;
	return lookup.found;
}
