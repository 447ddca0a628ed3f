/* What /proc says of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* FIGURE_NULL if the process is gone. */
int64_t proc_resident_bytes(int64_t pid);

/* Returns false once the process has released its memory, which it does early in its exit. */
bool proc_has_memory(int64_t pid);

/* 0 if the process is gone, or its parent is outside our pid namespace. */
int64_t proc_parent(int64_t pid);

/* The oldest child of its main thread, or 0. */
int64_t proc_first_child(int64_t pid);

bool proc_is_this_command(int64_t pid);
bool proc_has_library(int64_t pid);
