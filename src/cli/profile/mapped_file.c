#include "cli/profile/mapped_file.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/texts.h"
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

/* The pages that the loader maps for the file's code. */
struct code_layout {
	uint64_t address, offset, bytes;
};

static struct code_layout layout_of(Elf *elf)
{
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
	struct code_layout code = { 0 };
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X))
			continue;
		if (!code.bytes) {
			code.address = segment.p_vaddr / page * page;
			code.offset = segment.p_offset / page * page;
		}
		code.bytes = ROUND_UP(segment.p_vaddr + segment.p_filesz, page) - code.address;
	}
	return code;
}

/* A program may map a part of its code a second time, as node does, so any one mapping decides. */
static bool was_loaded_so(const struct heap *heap, const struct heap_module *mapped,
			  struct code_layout code)
{
	for (size_t i = 0; i < heap->module_count; i++) {
		const struct heap_module *other = &heap->modules[i];

		if (other->inode == mapped->inode && !strcmp(other->path, mapped->path) &&
		    other->code_offset == code.offset &&
		    other->code_end - other->code_start == code.bytes)
			return true;
	}
	return false;
}

struct binary *mapped_file_open(const struct heap *heap, const struct heap_module *mapped,
				const struct binary_search *search, struct timespec written,
				uint64_t *bias)
{
	struct binary_search local = *search;
	char path[2 * PATH_MAX];
	const char *fault;

	local.offline = true;
	snprintf(path, sizeof(path), "%s%s", or_blank(search->root), mapped->path);
	struct binary *binary = binary_open(path, path, &local, &fault);

	if (binary && !search->trust_files)
		fault = check_identity(binary_status(binary), mapped, written);
	if (!fault) {
		struct code_layout code = layout_of(binary_elf(binary));

		*bias = mapped->code_start - (mapped->code_offset - code.offset) - code.address;
		if (was_loaded_so(heap, mapped, code))
			return binary;
		fault = "its code is not laid out as the program had it mapped";
	}
	cli_warn("no names from %s: %s", path, fault);
	binary_close(binary);
	return NULL;
}
