/*
 * A program that confines itself must not be killed for a system call of ours. So we keep a copy of
 * each filter that it installs, and run our calls past it first.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

struct filter;

/* Before the filter is installed, while we can still map memory. NULL is strict mode. */
struct filter *seccomp_copy(const struct sock_fprog *program);

/* Afterwards. Without a copy, we make no more system calls at all. */
void seccomp_obey(struct filter *filter, bool installed);
