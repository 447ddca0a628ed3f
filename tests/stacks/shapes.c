/* Stacks of unusual shapes, each compared with the reference. */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "compare.h"
#include "preload/sys/loader.h"
#include "preload/unwind/rule_cache.h"
#include "scene.h"

enum { SIDE_STACK_BYTES = 256 << 10 };

static volatile size_t unknown_bytes = 100;

static NOINLINE void compare(void)
{
	compare_here();
	KEEP_FRAME();
}

static NOINLINE void descend(int depth, void (*function)(void)) // NOLINT(misc-no-recursion)
{
	if (depth)
		descend(depth - 1, function);
	else
		function();
	KEEP_FRAME();
}

static NOINLINE void use(volatile void *memory)
{
	__asm__ volatile("" : : "r"(memory) : "memory");
}

static void deep(char **arguments)
{
	descend(600, compare);
}

static void *run_deep(void *unused)
{
	deep(NULL);
	return NULL;
}

static void thread(char **arguments)
{
	pthread_t handle;

	CHECK(!pthread_create(&handle, NULL, run_deep, NULL) && !pthread_join(handle, NULL));
}

static NOINLINE void with_large_frame(void)
{
	char buffer[1 << 20];

	use(buffer);
	descend(2, compare);
	use(buffer);
}

static void large_frame(char **arguments)
{
	descend(2, with_large_frame);
}

/* With alloca too, and an argument on the stack, gcc finds the CFA through a saved pointer. */
static NOINLINE void with_realigned_frame(int a, int b, int c, int d, int e, int f, int g)
{
	_Alignas(256) volatile int aligned = a + b + c + d + e + f;

	use(alloca(unknown_bytes));
	use(&aligned);
	descend(2, compare);
	use(&g);
}

static void realigned(char **arguments)
{
	void (*volatile function)(int, int, int, int, int, int, int) = with_realigned_frame;

	use(alloca(unknown_bytes));
	function(1, 2, 3, 4, 5, 6, 7);
	KEEP_FRAME();
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags };

	CHECK(!sigaction(number, &action, NULL));
}

/* A walk from the handler's context must give the outer part of the walk from the handler. */
static void compare_in_handler(int number, siginfo_t *info, void *context)
{
	uintptr_t addresses[64];
	struct walk outer = { .addresses = addresses, .capacity = ARRAY_LENGTH(addresses) };
	const struct walk *whole = compare_here();

	walk_from_signal(&outer, compare_bounds(), context);
	CHECK(outer.depth && outer.depth < whole->depth);
	CHECK(!memcmp(addresses, whole->addresses + whole->depth - outer.depth,
		      outer.depth * sizeof(*addresses)));
}

static void raise_second(int number, siginfo_t *info, void *context)
{
	compare_in_handler(number, info, context);
	raise(SIGUSR2);
	KEEP_FRAME();
}

static void raise_nested(int flags)
{
	handle(SIGUSR1, raise_second, flags);
	handle(SIGUSR2, compare_in_handler, flags);
	raise(SIGUSR1);
}

static void nested_signals(char **arguments)
{
	raise_nested(0);
}

static void *map_stack(void)
{
	void *stack = mmap(NULL, SIDE_STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(stack != MAP_FAILED);
	return stack;
}

static void *raise_on(void *stack)
{
	CHECK(!sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = SIDE_STACK_BYTES }, NULL));
	raise_nested(SA_ONSTACK);
	CHECK(!sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL));
	return NULL;
}

/* They lie below the thread's own stack, within it, and above it. */
static void alternate_stacks(char **arguments)
{
	char within[SIDE_STACK_BYTES];
	pthread_t handle;

	raise_on(map_stack());
	raise_on(within);
	CHECK(!pthread_create(&handle, NULL, raise_on, within) && !pthread_join(handle, NULL));
}

static sigjmp_buf after_fault;

static void compare_and_jump(int number, siginfo_t *info, void *context)
{
	compare_in_handler(number, info, context);
	siglongjmp(after_fault, 1);
}

static int *volatile nowhere;

/* On AArch64, the return address of such a function is only in the link register. */
static NOINLINE void faulting_leaf(void)
{
	*nowhere = 1;
}

static void signal_in_leaf(char **arguments)
{
	handle(SIGSEGV, compare_and_jump, 0);
	if (!sigsetjmp(after_fault, true))
		descend(2, faulting_leaf);
}

static void run_fiber(void)
{
	descend(600, compare);
}

static void fiber(char **arguments)
{
	ucontext_t home, context;

	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = map_stack(), .ss_size = SIDE_STACK_BYTES };
	context.uc_link = &home;
	makecontext(&context, run_fiber, 0);
	swapcontext(&home, &context);
}

static uintptr_t short_addresses[64];
static struct walk short_walk = { .addresses = short_addresses,
				  .capacity = ARRAY_LENGTH(short_addresses) };

static NOINLINE void walk_only(void)
{
	walk_from_here(&short_walk, compare_bounds());
	KEEP_FRAME();
}

/* The reference has a cache too, so it sees only the second plugin. */
static void replaced_module(char **paths)
{
	uintptr_t calls[2];

	for (int i = 0; i < 2; i++) {
		void *plugin = dlopen(paths[i], RTLD_NOW);

		CHECK(plugin);
		void (*call)(void (*)(void)) = dlsym(plugin, "plugin_call");

		call(walk_only);
		calls[i] = short_addresses[1];
		if (i)
			call(compare);
		dlclose(plugin);
		rule_cache_clear();
	}
	CHECK(calls[0] == calls[1]);
}

/* It has a frame pointer and no table, as from a JIT, and saves more than the frame record. */
void call_without_table(void (*function)(void));
#ifdef __x86_64__
__asm__(".pushsection .text; call_without_table: push %rbp; mov %rsp, %rbp; sub $48, %rsp\n"
	"call *%rdi; leave; ret; .popsection");
#else
__asm__(".pushsection .text; .balign 4; call_without_table: stp x29, x30, [sp, -64]!\n"
	"mov x29, sp; blr x0; ldp x29, x30, [sp], 64; ret; .popsection");
#endif

/* libgcc stops at such code, so the outer frames are compared with those of a direct call. */
static void code_without_table(char **arguments)
{
	const struct walk *direct = compare_here();

	call_without_table(walk_only);
	CHECK(short_walk.is_complete && short_walk.depth == direct->depth + 1);
	CHECK(!memcmp(short_addresses + 3, direct->addresses + 2,
		      (direct->depth - 2) * sizeof(*short_addresses)));
}

#ifdef __x86_64__
static long steps_in_loader;

/* The loader's resolver keeps its CFA in rbx, which the functions that it calls save and reuse. */
static void compare_step(int number, siginfo_t *info, void *context)
{
	steps_in_loader +=
		module_holds(&dynamic_loader, ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
	compare_in_handler(number, info, context);
}

static NOINLINE void toggle_trap_flag(void)
{
	__asm__ volatile("pushf; .cfi_adjust_cfa_offset 8; xorq $0x100, (%%rsp)\n"
			 "popf; .cfi_adjust_cfa_offset -8"
			 :
			 :
			 : "memory", "cc");
}

/* This passes through the PLT with and without lazy binding, and through the vDSO. */
static void every_instruction(char **arguments)
{
	char text[32];

	handle(SIGTRAP, compare_step, 0);
	toggle_trap_flag();
	for (int i = 0; i < 2; i++)
		snprintf(text, sizeof(text), "%d %ld", getppid(), (long)time(NULL));
	toggle_trap_flag();
	CHECK(steps_in_loader > 500 && comparison.stacks > 500);
}
#endif

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		{ "deep", deep },
		{ "thread", thread },
		{ "large_frame", large_frame },
		{ "realigned", realigned },
		{ "nested_signals", nested_signals },
		{ "alternate_stacks", alternate_stacks },
		{ "signal_in_leaf", signal_in_leaf },
		{ "fiber", fiber },
		{ "replaced_module", replaced_module },
		{ "code_without_table", code_without_table },
#ifdef __x86_64__
		{ "every_instruction", every_instruction },
#endif
		{ 0 },
	};

	compare_start();
	scene_play(scenes, argv);
	compare_print(stdout);
	return 0;
}
