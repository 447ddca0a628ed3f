/* Callers of the allocator whose stacks the preloaded library must get right, or survive. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/compiler.h"
#include "scene.h"

/* The test finds the blocks by their sizes. */
static volatile size_t next_bytes = 77001;
static void *volatile kept;

static NOINLINE void keep_block(void)
{
	kept = malloc(next_bytes++); // NOLINT(bugprone-signal-handler): the signal is raised
}

static NOINLINE void descend(int depth) // NOLINT(misc-no-recursion)
{
	if (depth)
		descend(depth - 1);
	else
		keep_block();
	KEEP_FRAME();
}

static void deep(char **arguments)
{
	descend(128);
	descend(1000);
}

static void grow_until_killed(char **arguments)
{
	for (int depth = 0; depth < 4; depth++) {
		descend(4 * depth);
		usleep(120000);
	}
	raise(SIGKILL);
}

static void keep_in_handler(int number)
{
	keep_block();
	KEEP_FRAME();
}

static void in_handler(char **arguments)
{
	signal(SIGUSR1, keep_in_handler);
	raise(SIGUSR1);
	KEEP_FRAME();
}

static void replaced_module(char **paths)
{
	void (*calls[2])(void (*)(void));

	for (int i = 0; i < 2; i++) {
		void *plugin = dlopen(paths[i], RTLD_NOW);

		CHECK(plugin);
		calls[i] = dlsym(plugin, "plugin_call");
		calls[i](keep_block);
		dlclose(plugin);
	}
	CHECK(calls[0] == calls[1]);
}

/* During the call of malloc, its frame holds a false frame pointer and return address. */
static NOINLINE void allocate_under(uintptr_t frame_pointer, uintptr_t return_address)
{
	volatile uintptr_t *record = __builtin_frame_address(0);
	uintptr_t saved[2] = { record[0], record[1] };

	record[0] = frame_pointer;
	record[1] = return_address;
	free(malloc(1));
	record[0] = saved[0];
	record[1] = saved[1];
}

static _Atomic uintptr_t plugin_code;

static void *load_and_unload(void *path)
{
	for (int i = 0; i < 3000; i++) {
		void *plugin = dlopen(path, RTLD_NOW);

		CHECK(plugin);
		plugin_code = (uintptr_t)dlsym(plugin, "plugin_call") + 1;
		dlclose(plugin);
	}
	plugin_code = 1;
	return NULL;
}

static void beside_dlclose(char **paths)
{
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, load_and_unload, paths[0]));
	for (uintptr_t code; (code = plugin_code) != 1;)
		allocate_under(0, code);
	CHECK(!pthread_join(thread, NULL));
	keep_block();
}

enum { PART_BYTES = 256 << 10 };

/* From below, it holds a fiber's stack, a part that goes away, and a thread's stack. */
static char *parts;

static void stray_into_gap(void)
{
	allocate_under((uintptr_t)parts + PART_BYTES, (uintptr_t)parts);
	CHECK(!munmap(parts + PART_BYTES, PART_BYTES));
	allocate_under((uintptr_t)parts + PART_BYTES, (uintptr_t)parts);
}

static void *run_fiber(void *unused)
{
	ucontext_t home, context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = parts, .ss_size = PART_BYTES };
	context.uc_link = &home;
	makecontext(&context, stray_into_gap, 0);
	swapcontext(&home, &context);
	keep_block();
	return NULL;
}

static void stack_without_guard(char **arguments)
{
	pthread_attr_t attributes;
	pthread_t thread;

	parts = mmap(NULL, 3 * PART_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	CHECK(parts != MAP_FAILED && !pthread_attr_init(&attributes));
	CHECK(!pthread_attr_setstack(&attributes, parts + 2 * PART_BYTES, PART_BYTES));
	CHECK(!pthread_create(&thread, &attributes, run_fiber, NULL) &&
	      !pthread_join(thread, NULL));
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "deep", deep },
		{ "grow_until_killed", grow_until_killed },
		{ "in_handler", in_handler },
		{ "replaced_module", replaced_module },
		{ "beside_dlclose", beside_dlclose },
		{ "stack_without_guard", stack_without_guard },
		{ 0 },
	};

	scene_play(scenes, argv);
	return 0;
}
