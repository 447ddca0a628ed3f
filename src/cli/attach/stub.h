/* The code that loads the library. It runs in the other process, from a mapping of its own. */
#pragma once

#include <stddef.h>

/* Every pointer is an address in that process. The strings and the file follow the code. */
struct stub_request {
	int *(*errno_location)(void);
	long (*syscall)(long number, ...);
	void *(*dlopen)(const char *path, int flags);
	void *(*dlsym)(void *module, const char *name);
	char *(*dlerror)(void);
	const char *file_name, *function_name;
	const char *path; /* or NULL if the process cannot see the library's file */
	const char *file;
	long file_bytes;
	char descriptor_path[48]; /* the stub writes the descriptor's digits before `digits_end` */
	size_t digits_end;

	void *function; /* the result, or NULL */
	int copy_error; /* an errno value if no file could be made in memory */
	char load_error[256];
};

void stub_load(struct stub_request *request, int end_signal);

/* The linker defines these round the code. */
extern const char __start_attach_stub[], __stop_attach_stub[];
