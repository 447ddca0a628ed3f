/* Walks that must end without a fault, and within little stack, whatever they find. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/sys/image.h"
#include "preload/sys/loader.h"
#include "preload/unwind/rule_cache.h"
#include "preload/unwind/walk.h"
#include "scene.h"

#ifndef ROUNDS
#define ROUNDS 10
#endif

enum { STACK_WORDS = 8192, CAPACITY = 64 };

static struct stack_bounds bounds;
static uintptr_t addresses[CAPACITY];
static struct walk walk = { .addresses = addresses, .capacity = CAPACITY };

static void walk_from(uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
	ucontext_t context = { 0 };

#ifdef __x86_64__
	context.uc_mcontext.gregs[REG_RIP] = (greg_t)pc;
	context.uc_mcontext.gregs[REG_RSP] = (greg_t)sp;
	context.uc_mcontext.gregs[REG_RBP] = (greg_t)fp;
#else
	context.uc_mcontext.pc = pc;
	context.uc_mcontext.sp = sp;
	context.uc_mcontext.regs[29] = fp;
#endif
	walk_from_signal(&walk, &bounds, &context);
}

static char *map(size_t bytes, int protection)
{
	char *memory = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static uintptr_t signal_return;

static NOINLINE void note_signal_return(int number)
{
	// NOLINTNEXTLINE(bugprone-signal-handler): the builtin calls nothing
	signal_return = (uintptr_t)__builtin_return_address(0);
}

static uintptr_t random_word(const uintptr_t *stack, struct module libc)
{
	uintptr_t number = (uintptr_t)random();

	switch (random() % 16) {
	case 0:
		return number << 33 ^ (uintptr_t)random();
	case 1:
		return signal_return;
	case 2:
		return bounds.top - STACK_WORDS + number % STACK_WORDS * 2;
	case 3:
	case 4:
	case 5:
		return (uintptr_t)(stack - STACK_WORDS / 8 + number % (STACK_WORDS * 5 / 4));
	default:
		return libc.start + number % (libc.end - libc.start);
	}
}

/* The words are likely enough for walks to get somewhere, also across false signal frames. */
static void walk_random_stacks_in(uintptr_t *stack)
{
	long deep_walks = 0, signal_walks = 0;
	struct module libc;

	CHECK(loader_find_module((uintptr_t)loader_next("getppid"), &libc));
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < STACK_WORDS; i++)
			stack[i] = random_word(stack, libc);
		for (int i = 0; i < STACK_WORDS; i++) {
			walk_from(random_word(stack, libc),
				  i % 8 ? (uintptr_t)&stack[i] : random_word(stack, libc),
				  random_word(stack, libc));
			deep_walks += walk.depth > 3;
			signal_walks += walk.has_crossed_signal;
		}
	}
	CHECK(deep_walks > 100L * ROUNDS && signal_walks > 100L * ROUNDS);
}

static void *walk_random_stacks(void *is_first_thread)
{
	uintptr_t own[STACK_WORDS];
	char *guarded = map(3 * sizeof(own), PROT_NONE) + sizeof(own);

	stack_bounds_init(&bounds, is_first_thread);
	CHECK(!mprotect(guarded, sizeof(own), PROT_READ | PROT_WRITE));
	walk_random_stacks_in(own);
	walk_random_stacks_in((uintptr_t *)guarded);
	return NULL;
}

static void random_stacks(char **arguments)
{
	pthread_t thread;

	signal(SIGUSR1, note_signal_return);
	raise(SIGUSR1);
	walk_random_stacks(&thread);
	CHECK(!pthread_create(&thread, NULL, walk_random_stacks, NULL));
	CHECK(!pthread_join(thread, NULL));
}

enum { PART_BYTES = 256 << 10 };

/* From below, the memory holds a fiber's stack, a part that goes away, and the thread's stack. */
static void *walk_below_own_stack(void *memory)
{
	uintptr_t going = (uintptr_t)memory + PART_BYTES, in_no_module = (uintptr_t)memory;

	stack_bounds_init(&bounds, false);
	stack_bounds_limit(&bounds, PART_BYTES);
	walk_from(in_no_module, going - 64, going);
	CHECK(!munmap((void *)going, PART_BYTES));
	walk_from(in_no_module, going - 64, going);
	CHECK(walk.depth == 1);
	return NULL;
}

static void stack_without_guard(char **arguments)
{
	char *memory = map(3 * PART_BYTES, PROT_READ | PROT_WRITE);
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	CHECK(!pthread_attr_setstack(&attributes, memory + 2 * PART_BYTES, PART_BYTES));
	CHECK(!pthread_create(&thread, &attributes, walk_below_own_stack, memory));
	CHECK(!pthread_join(thread, NULL));
}

static _Atomic uintptr_t plugin_code;
static _Atomic long unloads, walks_in_plugin;

static void *load_and_unload(void *path)
{
	for (; unloads < 3000 || !walks_in_plugin; unloads++) {
		void *plugin = dlopen(path, RTLD_NOW);

		CHECK(plugin);
		plugin_code = (uintptr_t)dlsym(plugin, "plugin_call");
		dlclose(plugin);
	}
	plugin_code = 1;
	return NULL;
}

/* A wrong table or frame pointer can lead to a stale return address, in a module that is going. */
static void beside_dlclose(char **paths)
{
	uintptr_t stack[CAPACITY] = { 0 };
	pthread_t thread;

	CHECK(!pthread_create(&thread, NULL, load_and_unload, paths[0]));
	for (uintptr_t code; (code = plugin_code) != 1;) {
		rule_cache_clear();
		walk_from(code, (uintptr_t)stack, 0);
		rule_cache_clear();
		walks_in_plugin += rule_cache_find(code).kind == RULE_CALL;
	}
	CHECK(!pthread_join(thread, NULL));
}

static NOINLINE void walk_to_first_frame(void)
{
	rule_cache_clear();
	walk_from_here(&walk, &bounds);
	CHECK(walk.is_complete);
}

static void through_plugin(char **paths)
{
	void (*call)(void (*)(void)) = dlsym(dlopen(paths[0], RTLD_NOW), "plugin_call");

	walk_to_first_frame();
	size_t direct_depth = walk.depth;

	call(walk_to_first_frame);
	CHECK(walk.depth == direct_depth + 1);
}

static void beside_dlclose_of_another(char **paths)
{
	void (*call)(void (*)(void)) = dlsym(dlopen(paths[1], RTLD_NOW), "plugin_call");
	pthread_t thread;

	walks_in_plugin = 1;
	CHECK(!pthread_create(&thread, NULL, load_and_unload, paths[0]));
	while (plugin_code != 1)
		call(walk_to_first_frame);
	CHECK(!pthread_join(thread, NULL));
}

static uintptr_t stack_pointer_of_caller;

static NOINLINE void note_stack_pointer(void)
{
	stack_pointer_of_caller = (uintptr_t)__builtin_dwarf_cfa();
}

static void walk_on_fiber(void)
{
	note_stack_pointer();
	walk_from_here(&walk, &bounds);
	KEEP_FRAME();
}

/* The cache is cold and the stack is not the thread's own, which takes the longest way. */
static void stack_use(char **arguments)
{
	enum { PAINT = 0xa5 };
	unsigned char *stack = memset(map(PART_BYTES, PROT_READ | PROT_WRITE), PAINT, PART_BYTES);
	ucontext_t home, context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = PART_BYTES };
	context.uc_link = &home;
	makecontext(&context, walk_on_fiber, 0);
	swapcontext(&home, &context);
	CHECK(walk.depth >= 2);
	while (*stack == PAINT)
		stack++;
	printf("%zu\n", stack_pointer_of_caller - (uintptr_t)stack);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "random_stacks", random_stacks },
		{ "stack_without_guard", stack_without_guard },
		{ "beside_dlclose", beside_dlclose },
		{ "through_plugin", through_plugin },
		{ "beside_dlclose_of_another", beside_dlclose_of_another },
		{ "stack_use", stack_use },
		{ 0 },
	};

	loader_start();
	stack_bounds_init(&bounds, true);
	scene_play(scenes, argv);
	return 0;
}
