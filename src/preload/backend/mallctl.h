#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Reads a jemalloc value of exactly this size. */
bool mallctl_read(const char *name, void *value, size_t size);
