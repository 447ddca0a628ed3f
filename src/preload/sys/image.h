/*
 * The program headers of the module that an address lies in. Unlike the rest of the loader's
 * information, they are found without any lock, so the unwinder can use them.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

struct image {
	uintptr_t bias;	  /* added to the addresses in its file */
	const char *path; /* "" for the executable */
	const ElfW(Phdr) * segments;
	size_t segment_count;
};

/*
 * Returns false if the address is in no module's code. Before glibc 2.35, it finds only the modules
 * that were loaded at the start.
 */
bool image_find_code(uintptr_t address, struct image *image);

/* The loaded segment that holds the address and has these PF_ flags, or NULL. */
const ElfW(Phdr) * image_segment_at(const struct image *image, uintptr_t address, unsigned flags);

/* The first segment of this type, or NULL. */
const ElfW(Phdr) * image_segment_of_type(const struct image *image, unsigned type);

/* Returns the length of the module's build id, or 0 if it has none. */
size_t image_build_id(const struct image *image, const unsigned char **id);
