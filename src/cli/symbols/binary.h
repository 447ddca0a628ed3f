/* One open ELF file with its debug file. Addresses are the file's own, as addr2line takes them. */
#pragma once

#include <elfutils/libdwfl.h>
#include <stdint.h>
#include <sys/stat.h>

#include "report/frame.h"

/* Zeroed, it looks where the process did and takes nothing on trust. */
struct binary_search {
	const char *root;      /* stands for the process's / */
	const char *debug_dir; /* looked in besides the usual places */
	bool trust_files;      /* they are copies, so inodes and times prove nothing */
	bool offline;	       /* no debuginfod server is asked, whatever DEBUGINFOD_URLS says */
};

struct binary;

/*
 * Reads only the headers. A linked debug file is looked for beside `name`, which is where the file
 * was installed. Returns NULL, and the reason in `fault`, if `path` is not a readable ELF file.
 */
struct binary *binary_open(const char *path, const char *name, const struct binary_search *search,
			   const char **fault);

/* Opens the debug file or the executable of that build, wherever one is kept; or returns NULL. */
struct binary *binary_open_build(const char *build_id, const struct binary_search *search);

/* NULL is allowed. */
void binary_close(struct binary *binary);

Elf *binary_elf(struct binary *binary);
Dwfl_Module *binary_module(const struct binary *binary);
const char *binary_path(const struct binary *binary);
const struct stat *binary_status(const struct binary *binary);

/* The id is in hexadecimal. */
bool binary_has_build_id(const struct binary *binary, const char *build_id);

/* The files are mapped, so one that was written over since must not be read any more. */
bool binary_was_overwritten(const struct binary *binary);

/*
 * The innermost function at the address, whose names may be NULL. They last until the binary is
 * closed. The first call reads the symbols.
 */
const struct frame *binary_find(struct binary *binary, uint64_t address);

/* Why a frame that binary_find gave has `lacks_file`. */
const char *binary_fault(const struct binary *binary);

/* Looks in the file's own table of that type, SHT_SYMTAB or SHT_DYNSYM. */
bool elf_find_symbol(Elf *elf, GElf_Word type, const char *wanted, GElf_Sym *symbol);
