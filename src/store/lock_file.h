/*
 * On overlayfs, a mapping refers to the upper layer's file, so a flock on the ledger ends with its
 * descriptor. Such a process locks one byte of an empty file in its default directory instead, and
 * keeps that file mapped. This lock too ends exactly at exit or exec. Nothing here uses the heap.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/*
 * Returns the key for the ledger's header, or 0 if no lock can be had. Readers must then go by the
 * pid, as they must if the lock file is deleted or is in another mount namespace.
 */
uint64_t lock_file_take(const struct stat *ledger);

bool lock_file_is_held(const struct stat *ledger, uint64_t key);
