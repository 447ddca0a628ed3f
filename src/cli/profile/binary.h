/* Finds the file that a profile's module was mapped from, and its debug file, on local disks. */
#pragma once

#include <elfutils/libdwfl.h>
#include <time.h>

#include "cli/profile/jemalloc_format.h"

/* Zeroed, it looks where the process did and takes nothing on trust. */
struct binary_search {
	const char *root;      /* stands for the process's / */
	const char *debug_dir; /* looked in besides the usual places */
	bool trust_files;      /* they are copies, so inodes and times prove nothing */
};

/* It must not move while it is open. */
struct binary {
	Dwfl_Module *module; /* at the addresses that the process had */
	Dwfl *session;
	Dwfl_Callbacks callbacks;
	char *debug_path;
};

/*
 * Opens the file only if it is the one that was mapped when the profile was `written`. Otherwise
 * warns and returns false. Close the binary either way.
 */
bool binary_open(struct binary *binary, const struct heap_module *mapped,
		 const struct binary_search *search, struct timespec written);

void binary_close(struct binary *binary);
