/* A program of scenes runs the one that its first argument names. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, __FILE__, __LINE__, #condition)

/* Placed after a call, this keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

struct scene {
	const char *name;
	void (*play)(char **arguments);
};

static inline void check(_Bool holds, const char *file, int line, const char *condition)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
	_Exit(1);
}

/* The list ends with an empty entry. */
static inline void scene_play(const struct scene *scenes, char **argv)
{
	CHECK(argv[1]);
	while (scenes->name && strcmp(scenes->name, argv[1]) != 0)
		scenes++;
	CHECK(scenes->name);
	scenes->play(argv + 2);
}
