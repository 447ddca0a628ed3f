/* Blocks signals while the library writes, without leaving a trace for the program. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sigmask_saved {
	uint64_t blocked, pending;
};

/* Returns false if the program's seccomp filter forbids it. */
bool sigmask_block_all(struct sigmask_saved *before);

/* Also discards any SIGPIPE or SIGXFSZ that a write has caused since. */
void sigmask_restore(const struct sigmask_saved *before);
