/* The page of `heapledger run --html`. A function that returns false has told the user why. */
#pragma once

#include <sys/types.h>

#include "report/snapshot.h"

struct run_page;

/* Keeps `path`, which recording_check_path has accepted. */
struct run_page *run_page_new(const char *path, pid_t pid);

/* Takes a reading, and saves the page now and then. Returns the milliseconds to the next call. */
int run_page_update(struct run_page *page);

/*
 * Writes the final page and frees `page`. `last` holds the figures that the process ended with, and
 * is zeroed if it left none. It may gain warnings about names that cannot be found.
 */
bool run_page_finish(struct run_page *page, struct snapshot *last, int wait_status, bool is_quiet);
