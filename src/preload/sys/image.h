/*
 * The program headers of the module that an address lies in. Unlike the rest of the loader's
 * information, they are found without any lock, so the unwinder can use them.
 */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

struct image {
	const struct link_map *map;
	uintptr_t bias;	  /* added to the addresses in its file */
	const char *path; /* "" for the executable */
	const ElfW(Phdr) * segments;
	size_t segment_count;
	_Atomic int *holders; /* the count that delays its unloading, or NULL */
};

/*
 * For an address whose module cannot be unloaded meanwhile, such as the caller's. Returns false if
 * it is in no module's code. Before glibc 2.35, it finds only the modules loaded at startup.
 */
bool image_find_code(uintptr_t address, struct image *image);

enum image_answer {
	IMAGE_NONE,
	IMAGE_HELD, /* dlclose waits until image_release, so that must come soon */
	IMAGE_BUSY, /* another thread is unloading this module */
};

/* The same for any address, such as one from a walk that may have gone wrong. It never waits. */
enum image_answer image_hold_code(uintptr_t address, struct image *image);
void image_release(const struct image *image);

/* Call these before and after dlclose. */
void image_begin_unload(const struct link_map *map);
void image_end_unload(void);

/* Call it when a module's destructors run. Within dlclose, it waits up to a second for holders. */
void image_note_destructors(uintptr_t address);

/* For the only thread of a new child. */
void image_forget_threads(void);

/* The loaded segment that holds the address and has these PF_ flags, or NULL. */
static inline const ElfW(Phdr) *
	image_segment_at(const struct image *image, uintptr_t address, unsigned flags)
{
	for (size_t i = 0; i < image->segment_count; i++) {
		const ElfW(Phdr) *segment = &image->segments[i];

		if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
		    address - image->bias - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

/* The first segment of this type, or NULL. */
static inline const ElfW(Phdr) * image_segment_of_type(const struct image *image, unsigned type)
{
	for (size_t i = 0; i < image->segment_count; i++)
		if (image->segments[i].p_type == type)
			return &image->segments[i];
	return NULL;
}

/* Returns the length of the module's build id, or 0 if it has none. */
size_t image_build_id(const struct image *image, const unsigned char **id);
