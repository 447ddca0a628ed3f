/* What the files of the program `cases` share. */
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define PLUGIN "libgates_plugin.so"

enum { STATUS_BROKEN = 99 };

struct gate_case {
	const char *name; /* NULL ends a list */
	void (*run)(void);
};

extern const struct gate_case clean_cases[], life_cases[], stack_cases[];
extern void *volatile kept;

void leak_block(void);
struct addrinfo *look_up_localhost(void);

static inline void require(int condition)
{
	if (!condition)
		_exit(STATUS_BROKEN);
}

static inline void keep(void *block)
{
	require(block != NULL);
	kept = block;
}

static inline void lose(void *block)
{
	keep(block);
	kept = NULL;
}

static inline void run_thread(void *(*function)(void *))
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, function, stdin) && !pthread_join(thread, NULL));
}
