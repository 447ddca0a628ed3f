#include "cli/symbols/binary.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <libiberty/hashtab.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/symbols/debug_info.h"
#include "cli/symbols/frame_names.h"
#include "cli/symbols/unpack.h"

/* The binary, its debug file, and the file that dwz shares between debug files. */
enum { MAX_FILES = 3, MAX_BUILD_ID_BYTES = 64 };

struct binary {
	Dwfl *session;
	Dwfl_Module *module;
	Dwfl_Callbacks callbacks;
	char *debug_path;
	char *debug_dir; /* or NULL */
	bool offline;
	bool has_debug_info; /* in one of its files, whether or not libdw can read it */
	struct {
		const char *path;
		struct stat status;
	} files[MAX_FILES];
	size_t file_count;
	struct symbols *symbols;
	htab_t found;
	struct arena arena;
};

static void note_file(struct binary *binary, int fd, const char *path)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	binary->has_debug_info |= debug_info_section(elf, ".debug_info") != NULL;
	elf_end(elf);
	if (binary->file_count < MAX_FILES &&
	    fstat(fd, &binary->files[binary->file_count].status) == 0)
		binary->files[binary->file_count++].path = arena_text(&binary->arena, path);
}

/* What kind of file of that build it is, from the least to the most useful. */
enum match { OF_ANOTHER_BUILD, STRIPPED, WITH_SYMBOLS, WITH_DEBUG_INFO };

static enum match match_of(int fd, const unsigned char *build_id, int length)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	const void *own;
	enum match match = OF_ANOTHER_BUILD;

	if (elf && dwelf_elf_gnu_build_id(elf, &own) == length && !memcmp(own, build_id, length))
		match = debug_info_section(elf, ".debug_info") ? WITH_DEBUG_INFO :
			debug_info_section(elf, ".symtab")     ? WITH_SYMBOLS :
								 STRIPPED;
	elf_end(elf);
	return match;
}

/* Opens the most useful file of that build anywhere under the directory, whatever its name. */
static int search_directory(char *directory, const unsigned char *build_id, int length,
			    char **found_path)
{
	FTS *tree = fts_open((char *[]){ directory, NULL }, FTS_LOGICAL, NULL);
	enum match best = OF_ANOTHER_BUILD;
	int found = -1;

	for (FTSENT *entry; tree && best < WITH_DEBUG_INFO && (entry = fts_read(tree));) {
		int fd = entry->fts_info == FTS_F ?
				 open(entry->fts_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) :
				 -1;
		enum match match = fd < 0 ? OF_ANOTHER_BUILD : match_of(fd, build_id, length);
		int spare = match > best ? found : fd;

		if (match > best) {
			best = match;
			found = fd;
			free(*found_path);
			*found_path = cli_must(strdup(entry->fts_path));
		}
		if (spare >= 0)
			close(spare);
	}
	if (tree)
		fts_close(tree);
	return found;
}

/* libdw looks there too, but then reads the file as it is, whichever descriptor it is given. */
static int open_by_build_id(const char *directories, const unsigned char *build_id, int length,
			    char **found_path)
{
	char name[2 * MAX_BUILD_ID_BYTES + 1], path[PATH_MAX];

	for (int i = 0; i < length && i < MAX_BUILD_ID_BYTES; i++)
		snprintf(&name[2 * (size_t)i], 3, "%02x", build_id[i]);
	for (const char *at = directories; (at = strstr(at, ":/")); at++) {
		snprintf(path, sizeof(path), "%.*s/.build-id/%.2s/%s.debug",
			 (int)strcspn(at + 1, ":"), at + 1, name, name + 2);
		int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

		if (fd >= 0 && match_of(fd, build_id, length) == WITH_DEBUG_INFO) {
			*found_path = cli_must(strdup(path));
			return fd;
		}
		os_close(fd);
	}
	return -1;
}

/* With neither a build id nor a link's CRC to check, libdw would take any file named *.debug. */
static int find_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
			   const char *path, const char *link, GElf_Word crc, char **found_path)
{
	struct binary *binary = *context;
	const unsigned char *build_id;
	GElf_Addr address;
	int length = dwfl_module_build_id(module, &build_id, &address);

	if (!link && length <= 0)
		return -1;
	/* A link with no CRC is to a file of dwz, which has a build id of its own. */
	bool has_own_id = length > 0 && (!link || crc);
	int fd = has_own_id ? open_by_build_id(binary->debug_path, build_id, length, found_path) :
			      -1;

	if (fd >= 0) {
		note_file(binary, fd, *found_path);
		return unpack_sections(fd);
	}
	/* libdw has no other switch for debuginfod than this variable. */
	const char *servers = binary->offline ? getenv("DEBUGINFOD_URLS") : NULL;

	if (servers) {
		servers = arena_text(&binary->arena, servers);
		unsetenv("DEBUGINFOD_URLS");
	}
	fd = dwfl_standard_find_debuginfo(module, context, name, base, path, link, crc, found_path);

	if (servers)
		setenv("DEBUGINFOD_URLS", servers, true);
	/* libdw does not check what debuginfod gives it. */
	if (fd >= 0 && has_own_id && match_of(fd, build_id, length) == OF_ANOTHER_BUILD) {
		close(fd);
		fd = -1;
	}
	if (fd < 0) {
		free(*found_path);
		*found_path = NULL;
	}
	if (fd < 0 && has_own_id && binary->debug_dir)
		fd = search_directory(binary->debug_dir, build_id, length, found_path);
	if (fd >= 0 && *found_path)
		note_file(binary, fd, *found_path);
	return fd;
}

static hashval_t hash_frame(const void *frame)
{
	return (hashval_t)((const struct frame *)frame)->offset;
}

static int is_same_address(const void *a, const void *b)
{
	return ((const struct frame *)a)->offset == ((const struct frame *)b)->offset;
}

static struct binary *begin_session(const struct binary_search *search)
{
	struct binary *binary = cli_must(calloc(1, sizeof(*binary)));
	char *extra = search->debug_dir ? realpath(search->debug_dir, NULL) : NULL;
	char *root = search->root && search->root[0] != '/' ? realpath(search->root, NULL) : NULL;
	const char *prefix = root ? root : search->root;

	/* The empty entry is the file's own directory. */
	if (asprintf(&binary->debug_path, ":.debug:%s/usr/lib/debug:/usr/lib/debug:%s",
		     prefix ? prefix : "", extra ? extra : "") < 0)
		cli_must(NULL);
	binary->debug_dir = extra;
	free(root);
	binary->callbacks = (Dwfl_Callbacks){ .find_debuginfo = find_debug_file,
					      .debuginfo_path = &binary->debug_path };
	binary->session = cli_must(dwfl_begin(&binary->callbacks));
	binary->offline = search->offline;
	binary->found =
		cli_must(htab_create_alloc(64, hash_frame, is_same_address, NULL, calloc, free));
	return binary;
}

/* Takes the descriptor over. Returns NULL if it is no ELF file. */
static struct binary *open_descriptor(int fd, const char *path, const char *name,
				      const struct binary_search *search)
{
	struct binary *binary = begin_session(search);
	void **context;

	note_file(binary, fd, path);
	fd = unpack_sections(fd);
	binary->module = dwfl_report_elf(binary->session, name, name, fd, 0, true);
	dwfl_report_end(binary->session, NULL, NULL);
	if (!binary->module) {
		close(fd);
		binary_close(binary);
		return NULL;
	}
	dwfl_module_info(binary->module, &context, NULL, NULL, NULL, NULL, NULL, NULL);
	*context = binary;
	return binary;
}

struct binary *binary_open(const char *path, const char *name, const struct binary_search *search,
			   const char **fault)
{
	struct stat status;

	/* The path comes from an untrusted file, and merely opening a device can have effects. */
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
		*fault = "it is not a regular file";
		return NULL;
	}
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0) {
		*fault = errno == ENOENT ? "it is not there (--root says where to look)" :
					   strerror(errno);
		return NULL;
	}
	struct binary *binary = open_descriptor(fd, path, name, search);

	*fault = binary ? NULL : "it is not an ELF file";
	return binary;
}

/* Returns the number of bytes, or 0 if the text is not a build id. */
static size_t parse_build_id(const char *text, unsigned char bytes[MAX_BUILD_ID_BYTES])
{
	size_t digits = strspn(text, "0123456789abcdefABCDEF");

	if (text[digits] || digits % 2 || digits / 2 > MAX_BUILD_ID_BYTES)
		return 0;
	for (size_t i = 0; i < digits / 2; i++)
		bytes[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], '\0' }, NULL, 16);
	return digits / 2;
}

/* libdw searches on behalf of a module, so this makes one that has a build id and nothing else. */
static int find_build(const char *build_id, const struct binary_search *search, char **path)
{
	unsigned char bytes[MAX_BUILD_ID_BYTES];
	size_t length = parse_build_id(build_id, bytes);
	struct binary *scratch = begin_session(search);
	Dwfl_Module *module = dwfl_report_module(scratch->session, build_id, 0, 1);
	void *context = scratch;
	Elf *elf = NULL;
	int fd = -1;

	if (length && module && dwfl_module_report_build_id(module, bytes, length, 0) == 0) {
		fd = find_debug_file(module, &context, build_id, 0, NULL, NULL, 0, path);
		if (fd < 0 && !search->offline)
			fd = dwfl_build_id_find_elf(module, &context, build_id, 0, path, &elf);
	}
	elf_end(elf);
	binary_close(scratch);
	return fd;
}

struct binary *binary_open_build(const char *build_id, const struct binary_search *search)
{
	char *path = NULL;
	int fd = find_build(build_id, search, &path);
	const char *name = path ? path : build_id;
	struct binary *binary = fd < 0 ? NULL : open_descriptor(fd, name, name, search);

	free(path);
	if (!binary || binary_has_build_id(binary, build_id))
		return binary;
	binary_close(binary);
	return NULL;
}

void binary_close(struct binary *binary)
{
	if (!binary)
		return;
	if (binary->symbols)
		symbols_release(binary->symbols);
	dwfl_end(binary->session);
	htab_delete(binary->found);
	arena_release(&binary->arena);
	free(binary->debug_path);
	free(binary->debug_dir);
	free(binary);
}

Elf *binary_elf(struct binary *binary)
{
	GElf_Addr bias;

	return dwfl_module_getelf(binary->module, &bias);
}

Dwfl_Module *binary_module(const struct binary *binary)
{
	return binary->module;
}

const char *binary_path(const struct binary *binary)
{
	return binary->files[0].path;
}

const struct stat *binary_status(const struct binary *binary)
{
	return &binary->files[0].status;
}

bool binary_has_build_id(const struct binary *binary, const char *build_id)
{
	unsigned char wanted[MAX_BUILD_ID_BYTES];
	size_t length = parse_build_id(build_id, wanted);
	const unsigned char *own;
	GElf_Addr address;

	return length && dwfl_module_build_id(binary->module, &own, &address) == (int)length &&
	       !memcmp(own, wanted, length);
}

bool binary_was_overwritten(const struct binary *binary)
{
	for (size_t i = 0; i < binary->file_count; i++) {
		const struct stat *then = &binary->files[i].status;
		struct stat now;

		if (stat(binary->files[i].path, &now) == 0 && now.st_dev == then->st_dev &&
		    now.st_ino == then->st_ino &&
		    (now.st_size != then->st_size || now.st_ctim.tv_sec != then->st_ctim.tv_sec ||
		     now.st_ctim.tv_nsec != then->st_ctim.tv_nsec))
			return true;
	}
	return false;
}

const struct frame *binary_find(struct binary *binary, uint64_t address)
{
	struct frame frames[MAX_INLINED];

	frames[0].offset = address;
	void **slot = cli_must(htab_find_slot(binary->found, frames, INSERT));

	if (*slot)
		return *slot;
	if (!binary->symbols)
		binary->symbols = symbols_index(binary->module, &binary->has_debug_info);
	size_t count = symbols_find(binary->symbols, address, frames);
	struct frame *list = cli_must(arena_array(&binary->arena, count, sizeof(*list)));

	for (size_t i = 0; i < count; i++) {
		list[i] = frame_of_symbol(&binary->arena, frames[i].symbol, frames[i].file,
					  frames[i].line);
		list[i].offset = address;
		list[i].directory = frames[0].directory;
		list[i].lacks_file = frames[0].lacks_file;
		list[i].inlined_into = i + 1 < count ? &list[i + 1] : NULL;
	}
	return *slot = list;
}

const char *binary_fault(const struct binary *binary)
{
	return binary->symbols ? symbols_fault(binary->symbols) : NULL;
}

bool elf_find_symbol(Elf *elf, GElf_Word type, const char *wanted, GElf_Sym *symbol)
{
	size_t bytes = strlen(wanted) + 1;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != type)
			continue;
		const Elf_Data *names = elf_getdata(elf_getscn(elf, header.sh_link), NULL);

		/* Most tables lack the name, which this finds out sooner. */
		if (!names || !names->d_buf || !memmem(names->d_buf, names->d_size, wanted, bytes))
			continue;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, symbol); i++) {
			const char *name = elf_strptr(elf, header.sh_link, symbol->st_name);

			if (name && !strcmp(name, wanted))
				return true;
		}
	}
	return false;
}
