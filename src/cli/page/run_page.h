/* The page of `heapledger run --html`. A function that returns false has told the user why. */
#pragma once

#include <sys/types.h>

#include "report/snapshot.h"

struct run_page;

/* Keeps `path`, which document_check_path has accepted. Unless `tree_root` is 0, the page covers
 * the descendants of that process. */
struct run_page *run_page_new(const char *path, pid_t pid, pid_t tree_root);

/* Takes a reading, and saves the page now and then. Returns the milliseconds to the next call. */
int run_page_update(struct run_page *page);

/* Before the final page, tells of the child with the highest peak. */
void run_page_note_child(struct run_page *page, const char *command, int64_t pid,
			 int64_t peak_bytes);

/*
 * Writes the final page and frees `page`. `last` holds the figures that the process ended with, and
 * is zeroed if it left none. It may gain warnings about names that cannot be found.
 */
bool run_page_finish(struct run_page *page, struct snapshot *last, int wait_status, bool is_quiet);
