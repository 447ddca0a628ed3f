/* What /proc says of a process. base/proc_stat.h has its stat, and regions.h its memory map. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The whole of /proc/PID/NAME and a zero byte, or "" if it cannot be read. The caller frees it. */
char *proc_read(int64_t pid, const char *name, size_t *length);

struct pid_list {
	int64_t *pids; /* the caller frees it */
	size_t count;
};

struct pid_list proc_processes(void);

/* The main thread comes first. */
struct pid_list proc_threads(int64_t pid);

/* Those of its main thread, the oldest first. */
struct pid_list proc_children(int64_t pid);

/* Each of these three gives 0 if there is none, or if it is outside our pid namespace. */
int64_t proc_parent(int64_t pid);
int64_t proc_first_child(int64_t pid);
int64_t proc_own_pid(int64_t pid); /* the pid that the process knows itself by */

/* FIGURE_NULL if the process is gone. */
int64_t proc_resident_bytes(int64_t pid);

/* Returns false once the process has released its memory, which it does early in its exit. */
bool proc_has_memory(int64_t pid);

/* The value that a variable had at the process's start, or NULL. The caller frees it. */
char *proc_variable(int64_t pid, const char *name);

bool proc_is_this_command(int64_t pid);
bool proc_has_library(int64_t pid);
