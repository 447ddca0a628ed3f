/* The parser of jemalloc's heap profiles. It trusts nothing, and opens no file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "report/line_ranking.h"

struct heap_stack {
	uint64_t *addresses; /* innermost first; each lies within its call instruction */
	size_t depth;	     /* at least 1 */
	int64_t figures[STACK_FIGURES];
};

/* From the list that `jeprof --raw` writes in front of a profile. */
struct heap_symbol {
	uint64_t address;
	char *names; /* with "--" between them: the function, and then what was inlined into it */
};

/* A file whose code the process had mapped. */
struct heap_module {
	char *path;
	uint64_t inode;
	bool deleted;
	uint64_t base; /* of its first mapping */
	uint64_t code_start;
	uint64_t code_end;
	uint64_t code_offset; /* of code_start, in the file */
};

/*
 * The figures are estimates for the whole heap, scaled up from the samples. There is no peak, and
 * what was ever allocated is zero unless jemalloc ran with prof_accum.
 */
struct heap {
	uint64_t period_bytes;	       /* the mean distance between samples */
	int64_t totals[STACK_FIGURES]; /* exactly the sum of the stacks */
	struct heap_stack *stacks;
	size_t stack_count;
	struct heap_module *modules; /* by rising address */
	size_t module_count;
	struct heap_symbol *symbols; /* by rising address */
	size_t symbol_count;
	bool has_map;
	bool is_from_macos; /* its mappings have no offsets or inodes, and its files are not ELF */
	size_t line;	    /* where parsing stopped */
};

/* Fills a zeroed heap. Returns NULL, or what is wrong at `line`. Release the heap either way. */
const char *heap_parse(struct heap *heap, FILE *in);

void heap_release(struct heap *heap);

/* The module whose code holds the address, or NULL. */
const struct heap_module *heap_module_at(const struct heap *heap, uint64_t address);

/* The names of a heap_symbol, or NULL. */
const char *heap_names_at(const struct heap *heap, uint64_t address);
