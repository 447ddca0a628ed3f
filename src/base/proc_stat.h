/* The one parser of /proc/PID/stat. Uses no heap, and is safe in a signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct proc_stat {
	int64_t pid, parent_pid; /* in the pid namespace of /proc; the parent may be 0 */
	int64_t thread_count;
	int64_t start_ticks, start_boot_ns; /* the start, rounded down to a clock tick */
	bool is_zombie; /* so is a process whose main thread has left by pthread_exit */
	bool is_uninterruptible;
	char command[64];
};

/* `pid` may be a thread's id, or 0 for oneself. Returns false if there is no such process. */
bool proc_stat_read(int64_t pid, struct proc_stat *stat);

/* The same for one of a process's threads, without the kernel's sums over all of them. */
bool proc_stat_read_thread(int64_t pid, int64_t thread_id, struct proc_stat *stat);

enum { PROC_TITLE_BYTES = 96 };

/*
 * The title that a process has put in place of its arguments, as PostgreSQL and nginx do. Returns
 * false if it has none. Plain arguments may hold secrets, and are not given.
 */
bool proc_title_read(int64_t pid, char title[PROC_TITLE_BYTES]);
