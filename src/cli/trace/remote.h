/* Another process's memory, and the symbols of its modules. No file is needed. */
#pragma once

#include <sys/types.h>

#include "cli/os/regions.h"
#include "cli/trace/tracee.h"

struct remote {
	pid_t pid;
	int directory; /* in /proc */
	int memory_fd;
	struct regions regions;
	uint64_t sigreturn;	/* the address of sigreturn_code, or 0 */
	struct tracee *threads; /* those that remote_stop_all has stopped */
	size_t thread_count;
};

/* After success, call remote_end. */
bool remote_begin(pid_t pid, struct remote *remote, struct refusal *why);
void remote_end(struct remote *remote);

void remote_reread_regions(struct remote *remote);
bool remote_read(const struct remote *remote, uint64_t address, void *to, size_t bytes);
bool remote_write(const struct remote *remote, uint64_t address, const void *from, size_t bytes);

/* The address of what a module exports, or 0. `base` is the start of the module. */
uint64_t remote_symbol_at(const struct remote *remote, uint64_t base, const char *name);

/* Whether the name of the region's file starts with `module`. */
bool region_is_of_module(const struct region *region, const char *module);

/* The address of what such a module exports, or 0. */
uint64_t remote_symbol(const struct remote *remote, const char *module, const char *name);

/* The first region of that module, or NULL. */
const struct region *remote_module(const struct remote *remote, const char *module);

/* Whether a call can be made on a thread's own stack. */
bool remote_has_stack_room(const struct remote *remote, const struct registers *registers);

/*
 * A thread that waits for a disk or for its child of vfork cannot stop, and would keep all others
 * paused. Call this beforehand: it waits until each such thread has moved on.
 */
bool remote_await_threads(const struct remote *remote, struct refusal *why);

/* Only within tracer_run. See resume_all. */
bool remote_stop_all(struct remote *remote, struct refusal *why);
