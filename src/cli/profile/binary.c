#include "cli/profile/binary.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/common/cli.h"

#define IF_A_COPY " (if it is a true copy, pass --trust-files)"

static bool is_later(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/*
 * A profile has no build ids. Device numbers and the top of an inode number differ between stat and
 * the memory map on overlayfs and btrfs. A rebuilt file often gets its old inode, hence the time.
 */
static const char *check_identity(const struct stat *file, const struct heap_module *mapped,
				  struct timespec written)
{
	if (mapped->deleted || (uint32_t)file->st_ino != (uint32_t)mapped->inode)
		return "it is not the file that the program had mapped" IF_A_COPY;
	if (is_later(file->st_ctim, written))
		return "it has changed since the profile was written" IF_A_COPY;
	return NULL;
}

/* Finds how far the file was moved, if loading it would give the code that the profile lists. */
static bool find_bias(Elf *elf, const struct heap_module *mapped, uint64_t *bias)
{
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE), start = 0, end = 0, offset = 0;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		if (!end) {
			start = segment.p_vaddr / page * page;
			offset = segment.p_offset / page * page;
		}
		end = ROUND_UP(segment.p_vaddr + segment.p_filesz, page);
	}
	*bias = mapped->code_start - start;
	return offset == mapped->code_offset && end + *bias == mapped->code_end;
}

/* With neither a build id nor a link's CRC to check, libdw would take any file named *.debug. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
			   const char *path, const char *link, GElf_Word crc, char **found_path)
{
	const unsigned char *build_id;
	GElf_Addr address;

	if (!link && dwfl_module_build_id(module, &build_id, &address) <= 0)
		return -1;
	return dwfl_standard_find_debuginfo(module, context, name, base, path, link, crc,
					    found_path);
}

static void begin_session(struct binary *binary, const struct binary_search *search)
{
	/* With this set, libdw would send the build ids of the user's programs to a server. */
	unsetenv("DEBUGINFOD_URLS");

	char *extra = search->debug_dir ? realpath(search->debug_dir, NULL) : NULL;
	char *root = search->root && search->root[0] != '/' ? realpath(search->root, NULL) : NULL;
	const char *prefix = root ? root : search->root;

	/* The empty entry is the file's own directory. */
	if (asprintf(&binary->debug_path, ":.debug:%s/usr/lib/debug:/usr/lib/debug:%s",
		     prefix ? prefix : "", extra ? extra : "") < 0)
		cli_must(NULL);
	free(extra);
	free(root);
	binary->callbacks = (Dwfl_Callbacks){ .find_debuginfo = find_debug_file,
					      .debuginfo_path = &binary->debug_path };
	binary->session = cli_must(dwfl_begin(&binary->callbacks));
}

static const char *load(struct binary *binary, const char *path, const struct heap_module *mapped)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	uint64_t bias;

	if (fd < 0)
		return strerror(errno);
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	bool fits = elf && find_bias(elf, mapped, &bias);

	elf_end(elf);
	if (fits)
		binary->module = dwfl_report_elf(binary->session, path, path, fd, bias, true);
	dwfl_report_end(binary->session, NULL, NULL);
	if (binary->module)
		return NULL;
	close(fd);
	return fits ? dwfl_errmsg(-1) : "its code is not laid out as the program had it mapped";
}

bool binary_open(struct binary *binary, const struct heap_module *mapped,
		 const struct binary_search *search, struct timespec written)
{
	char path[PATH_MAX];
	const char *fault = NULL;
	struct stat file;

	*binary = (struct binary){ 0 };
	if (snprintf(path, sizeof(path), "%s%s", search->root ? search->root : "", mapped->path) >=
	    PATH_MAX)
		fault = strerror(ENAMETOOLONG);
	else if (stat(path, &file) != 0)
		fault = errno == ENOENT ? "it is not there (--root says where to look)" :
					  strerror(errno);
	else if (!S_ISREG(file.st_mode))
		fault = "it is not a regular file";
	else if (!search->trust_files)
		fault = check_identity(&file, mapped, written);
	if (!fault) {
		begin_session(binary, search);
		fault = load(binary, path, mapped);
	}
	if (fault)
		cli_warn("no names from %s: %s", path, fault);
	return !fault;
}

void binary_close(struct binary *binary)
{
	dwfl_end(binary->session);
	free(binary->debug_path);
}
