/*
 * Finds functions in the symbol tables of an ELF file, from inside the program. Uses no heap and no
 * lock, and is safe in a signal handler. The file is read and never mapped, since touching a
 * mapping of a file that has shrunk raises SIGBUS. Nothing in the file is trusted.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/writer.h"

/* The running executable, even after it has been replaced on disk. */
#define OWN_EXECUTABLE "/proc/thread-self/exe"

enum { ELF_HEAD_BYTES = 1024, ELF_CHUNK_BYTES = 12 << 10 };

/* This is too large for the stack of a thread of the program. */
struct elf_file {
	int fd;
	bool stays_open;
	struct stat status;
	union {
		ElfW(Ehdr) header;
		char head[ELF_HEAD_BYTES]; /* as a rule also the program headers and the build id */
	};
	ElfW(Shdr) strings; /* of the symbol table that was searched */
	_Alignas(8) char chunk[ELF_CHUNK_BYTES];
};

struct elf_query {
	uint64_t address; /* in the file */
	uint64_t start;	  /* of the function that holds the address */
	uint32_t name;	  /* for elf_symbol_name; 0 if no function holds it */
};

/* A file that was opened must be closed. */
bool elf_open(struct elf_file *file, const char *path);
void elf_close(struct elf_file *file);

bool elf_read(const struct elf_file *file, void *to, size_t bytes, uint64_t offset);

/* `build_id` is in lower-case hexadecimal. */
bool elf_has_build_id(struct elf_file *file, const char *build_id);

/* Answers all the queries, which must be sorted by address, in one pass over the symbols. */
void elf_find_functions(struct elf_file *file, struct elf_query *const *queries, size_t count);

/* The symbol as the file has it, or NULL. It lasts until the next call with this file. */
const char *elf_symbol_name(struct elf_file *file, const struct elf_query *query);
