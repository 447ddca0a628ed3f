#include "cli/run/program.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/symbols/binary.h"
#include "cli/target/ledger_file.h"

#define DEFAULT_PATH "/bin:/usr/bin"

/* The kernel's limits. */
enum { MAX_INTERPRETERS = 4, SCRIPT_LINE_BYTES = 256 };

static bool find_in_path(const char *name, char path[PATH_MAX])
{
	const char *entry = getenv("PATH"), *end;
	struct stat status;

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
	for (entry = entry ? entry : DEFAULT_PATH; entry; entry = *end ? end + 1 : NULL) {
		end = strchrnul(entry, ':');
		snprintf(path, PATH_MAX, "%.*s%s%s", (int)(end - entry), entry,
			 end > entry ? "/" : "", name);
		if (access(path, X_OK) == 0 && stat(path, &status) == 0 && S_ISREG(status.st_mode))
			return true;
	}
	return false;
}

/* Replaces the path of a script with that of its interpreter. */
static bool follow_script(char path[PATH_MAX])
{
	char line[SCRIPT_LINE_BYTES] = "";
	struct stat status;
	int fd = file_open_regular(AT_FDCWD, path, 0, &status);

	if (fd < 0)
		return false;
	bool is_script =
		read(fd, line, sizeof(line) - 1) > 0 && sscanf(line, "#! %255s", path) == 1;

	close(fd);
	return is_script;
}

static const char *privilege_obstacle(const char *path)
{
	struct statvfs mount;
	struct stat status;

	if (stat(path, &status) < 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
		return NULL;
	if (status.st_mode & S_ISUID && status.st_uid != getuid())
		return "is setuid, so the loader ignores LD_PRELOAD: run it as its owner";
	if (status.st_mode & S_ISGID && status.st_mode & S_IXGRP && status.st_gid != getgid())
		return "is setgid, so the loader ignores LD_PRELOAD: run it in its group";
	if (getuid() && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities, so the loader ignores LD_PRELOAD: run it as root";
	return NULL;
}

static bool has_interpreter(Elf *elf)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_INTERP)
			return true;
	return false;
}

enum use { IMPORTED, EXPORTED };

static bool has_symbol(Elf *elf, enum use use, const char *wanted)
{
	GElf_Sym symbol;

	return elf_find_symbol(elf, SHT_DYNSYM, wanted, &symbol) &&
	       (symbol.st_shndx != SHN_UNDEF) == (use == EXPORTED);
}

static const char *elf_obstacle(Elf *elf)
{
	if (elf_kind(elf) != ELF_K_ELF)
		return NULL;
	/* The loader itself has no interpreter either, yet obeys LD_PRELOAD. */
	if (!has_interpreter(elf) && !has_symbol(elf, EXPORTED, "_rtld_global"))
		return "is statically linked, so it loads no library: use a dynamically linked build";
	if (gelf_getclass(elf) != ELFCLASS64)
		return "is a 32-bit program, which cannot load the library: use a 64-bit build";
	if (has_symbol(elf, IMPORTED, "__asan_init") || has_symbol(elf, IMPORTED, "__tsan_init"))
		return "has a sanitizer, which must own the heap: use a build without";
	if (has_symbol(elf, EXPORTED, "malloc"))
		return "has an allocator built in, which the library cannot wrap: use a build without";
	return NULL;
}

const char *program_obstacle(const char *name, bool *is_go)
{
	char path[PATH_MAX];
	struct stat status;

	if (!find_in_path(name, path))
		return NULL;
	for (int depth = 0; depth < MAX_INTERPRETERS && follow_script(path); depth++)
		continue;
	const char *obstacle = privilege_obstacle(path);
	int fd = obstacle ? -1 : file_open_regular(AT_FDCWD, path, 0, &status);

	if (fd < 0)
		return obstacle;
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);

	obstacle = elf_obstacle(elf);
	*is_go = has_symbol(elf, EXPORTED, "_cgo_topofstack");
	elf_end(elf);
	close(fd);
	return obstacle;
}
