/* The copy of a process as a scan reads it: its memory, its modules and its threads. */
#pragma once

#include "cli/symbols/binary.h"
#include "cli/symbols/variables.h"
#include "cli/trace/copy.h"

enum { WORD_BYTES = sizeof(uint64_t) };

struct extent {
	uint64_t start, end;
};

static inline bool extent_has(struct extent extent, uint64_t address)
{
	return address >= extent.start && address < extent.end;
}

struct loaded_module {
	struct extent extent; /* of all its segments */
	struct module_row row;
	uint64_t bias, dynamic_section, tls_bytes;
	size_t tls_id; /* its place in each thread's vector of TLS blocks; 0 if it has none */
	bool was_opened;
	struct binary *binary;
	struct variables *variables;
};

struct thread_frame {
	uint64_t pc, stack_pointer;
	bool was_interrupted; /* by the pause or by a signal, and not by a call of its own */
};

struct unwound_thread {
	const struct copied_thread *copied;
	/*
	 * With its TLS and libc's record of it. It is empty for a thread that runs on a fiber or a
	 * signal stack.
	 */
	struct extent stack;
	struct thread_frame *frames; /* innermost first; there is at least one */
	size_t frame_count;
	/* How many of them belong to exit(). They hold nothing but stale pointers. */
	size_t exit_depth;
	bool has_doubtful_frames; /* it stopped in library code that has no unwind table */
};

struct image {
	int64_t pid;
	int64_t exiting_tid; /* as the process sees it; 0 unless the scan is at its exit */
	struct process_copy copy;
	const struct binary_search *search;
	struct loaded_module *modules; /* by address */
	size_t module_count;
	struct unwound_thread *threads; /* as many as the copy has */
	struct cached_page *pages;
	struct extent window;
	uint64_t *window_words;
	struct arena arena;
};

/* Call these three, in this order, once the copy is there. */
void image_open(struct image *image);
void modules_find(struct image *image);
void threads_unwind(struct image *image);

/* Releases all but the copy. */
void image_release(struct image *image);

/* Reads the process itself, and not the copy. Returns whether it has read all. */
bool image_read_process(const struct image *image, uint64_t address, void *to, size_t bytes);

/* For small reads at scattered places. What cannot be read is zero. */
void image_read(struct image *image, uint64_t address, void *to, size_t bytes);
uint64_t image_word(struct image *image, uint64_t address);

struct words {
	const uint64_t *list; /* valid until the next call of image_next_words */
	size_t count;
	uint64_t address;
};

/*
 * Takes the next run of aligned words off the front of `rest`, and passes over pages that were
 * never written. Returns false at its end. It is quick if the extents come in the order of address.
 */
bool image_next_words(struct image *image, struct extent *rest, struct words *words);

/* These return NULL if there is none. */
struct loaded_module *image_module_at(const struct image *image, uint64_t address);
struct binary *image_binary(const struct image *image, struct loaded_module *module);

/* Where the thread's copy of the module's thread-local variables is; empty if it has none. */
struct extent image_tls_of(struct image *image, const struct copied_thread *thread,
			   const struct loaded_module *module);
