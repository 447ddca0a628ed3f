/*
 * A host is a legal program that knows nothing of heapledger. `HOST SCENE [ARGUMENT...]` plays one
 * scene, then prints "ok" and the blocks and bytes that it asked for, for a test to compare.
 */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

struct scene {
	const char *name;
	void (*play)(void);
	void (*early)(void); /* runs before the constructor of any library; may be NULL */
};

/* clang-format off */
#define SCENE(name) { #name, name, NULL }
#define EARLY_SCENE(name, early) { #name, name, early }
#define SCENES(...) const struct scene scenes[] = { __VA_ARGS__, { NULL, NULL, NULL } }
/* clang-format on */

extern const struct scene scenes[];
extern char **arguments; /* those after the scene's name */

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) void fail(const char *file, int line, const char *condition);

/* Checks that an allocation succeeded, and adds it to the tally. */
void *tallied(void *block, size_t size);

/* A filled and tallied block from malloc. */
void *take(size_t size);

/* Takes a block and frees it. */
void churn(size_t size);

/* For scenes that do not return. */
void print_tally(void);

bool is_filled(const void *block, int byte, size_t size);
long peak_resident_bytes(void);
long number_argument(int index);

pthread_t start_thread(void *(*routine)(void *), void *argument);
pthread_t start_small_thread(void *(*routine)(void *), void *argument);
void *join_thread(pthread_t thread);

/* Waits for a child, which must exit with this status. */
void expect_exit(pid_t child, int status);

/* Installs a seccomp filter that meets one system call with this action. */
void forbid_call(int number, uint32_t action, unsigned flags);

#ifdef __cplusplus
}
#endif
