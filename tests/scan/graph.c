/*
 * Usage: graph SEED NODES [fork] [usable] [damage]
 *
 * Builds a random graph of blocks, prints it, and waits for the end of its input. It keeps its own
 * list of addresses encoded, so that only the links and roots that it prints hold anything.
 */
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

/* It loses blocks, and asks for empty ones, on purpose. */
/* NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI) */

#define SEPARATE __attribute__((noinline))

enum { MAX_NODES = 20000, PAGE = 4096, FIBER_BYTES = 64 << 10, HEADER = 16 };

static struct {
	uintptr_t encoded;
	size_t bytes;
} nodes[MAX_NODES];
static size_t node_count, wanted_count;
static unsigned short seed[3];
static bool uses_spare_bytes;
static sem_t is_in_place;

static volatile uintptr_t global_root;
static __thread volatile uintptr_t thread_root;

static size_t below(size_t limit)
{
	return (size_t)nrand48(seed) % limit;
}

static char *address_of(size_t node)
{
	return (char *)~nodes[node].encoded;
}

static size_t random_size(void)
{
	static const size_t edges[] = { 0,    1,    8,	  24,	1008,  1024,
					3072, 4080, 4096, 8192, 32768, 32769 };

	if (node_count == 7)
		return 20 << 20;
	switch (below(20)) {
	case 0:
		return edges[below(sizeof(edges) / sizeof(*edges))];
	case 1:
		return below(below(10) ? 20000 : 700000);
	default:
		return below(200);
	}
}

static SEPARATE void *make_node(size_t bytes)
{
	void *block = NULL;

	switch (below(10)) {
	case 0:
		return posix_memalign(&block, (size_t)32 << below(uses_spare_bytes ? 8 : 9),
				      bytes) ?
			       NULL :
			       block;
	case 1:
		return realloc(malloc(random_size() % PAGE + 1), bytes ? bytes : 1);
	case 2:
		return calloc(1, bytes);
	default:
		return malloc(bytes);
	}
}

/* Freed memory that points to nodes must not hold them. */
static void make_garbage(void)
{
	size_t count = below(100) + 1;
	char **garbage = malloc(count * sizeof(*garbage));

	for (size_t i = 0; i < count; i++)
		garbage[i] = address_of(below(node_count));
	free(garbage);
}

static void *make_nodes(void *limit)
{
	while (node_count < (size_t)limit) {
		size_t bytes = random_size();

		bytes += !bytes && below(2);
		char *block = bytes ? make_node(bytes) : malloc(bytes);

		if (uses_spare_bytes)
			memset(block, 0, malloc_usable_size(block));
		memset(block, 0, bytes);
		nodes[node_count].encoded = ~(uintptr_t)block;
		nodes[node_count++].bytes = bytes;
		printf("node %zu\n", bytes);
		if (!uses_spare_bytes)
			make_garbage();
	}
	return NULL;
}

/* To its start or to any of its bytes, and at times with a tag in the top bits. */
static uintptr_t pointer_to(size_t node)
{
	uintptr_t pointer = (uintptr_t)address_of(node);

	if (nodes[node].bytes && !below(4))
		pointer += below(nodes[node].bytes);
	return below(8) ? pointer : pointer | (uintptr_t)below(1 << 16) << 48;
}

static void link_node(size_t node)
{
	uintptr_t *words = (uintptr_t *)address_of(node);
	size_t count =
		(uses_spare_bytes ? malloc_usable_size(words) : nodes[node].bytes) / sizeof(*words);

	/* A program may copy the bytes around a block, and so a header. */
	if (nodes[node].bytes > 800 && nodes[1].bytes < 1000 && (uintptr_t)address_of(1) % PAGE)
		memcpy(words + 8, address_of(1) - HEADER, HEADER);
	for (size_t links = below(4); count && links; links--) {
		size_t at = below(2) ? count - 1 : below(count);
		size_t target = below(3) ? (node + node_count - 3 + below(7)) % node_count :
					   below(node_count);

		if (words[at] || (count > 100 && at < 10))
			continue;
		words[at] = pointer_to(target);
		printf("link %zu %zu\n", node, target);
	}
}

static void *link_nodes(void *unused)
{
	for (size_t node = 0; node < node_count; node++)
		link_node(node);
	return unused;
}

/* A root gets a block of its own, so that it alone holds something, and that points to a node. */
static uintptr_t new_root(const char *kind)
{
	uintptr_t *block = calloc(1, 5000);
	size_t node = below(node_count);

	*block = pointer_to(node);
	printf("root %s %zu\n", kind, node);
	return ~(uintptr_t)block;
}

static void wait_in_place(void)
{
	sem_post(&is_in_place);
	for (;;)
		pause();
}

static void hold_in_frame(uintptr_t encoded)
{
	volatile uintptr_t root = ~encoded;

	wait_in_place();
	(void)root;
}

static SEPARATE void clear_dead_stack(void)
{
	char frames[FIBER_BYTES / 4];

	explicit_bzero(frames, sizeof(frames));
}

/* The pointers that this leaves below the stack pointer must hold nothing. */
static SEPARATE void litter_dead_stack(void)
{
	volatile uintptr_t litter[FIBER_BYTES / sizeof(uintptr_t)];

	for (size_t i = 0; i < 1000; i++)
		litter[i] = (uintptr_t)address_of(i % node_count);
	(void)litter;
}

static void *on_stack(void *encoded)
{
	hold_in_frame((uintptr_t)encoded);
	return NULL;
}

static void *in_tls(void *encoded)
{
	thread_root = ~(uintptr_t)encoded;
	wait_in_place();
	return NULL;
}

static void *in_key(void *encoded)
{
	pthread_key_t key;

	pthread_key_create(&key, NULL);
	pthread_setspecific(key, (void *)~(uintptr_t)encoded);
	clear_dead_stack();
	wait_in_place();
	return NULL;
}

static void *in_register(void *encoded)
{
	uintptr_t root = ~(uintptr_t)encoded;

	sem_post(&is_in_place);
	for (;;) {
		__asm__ volatile("" : "+r"(root));
		pause();
	}
	return NULL;
}

static SEPARATE void switch_to_fiber(uintptr_t encoded, char *stack)
{
	volatile uintptr_t root[64] = { [32] = ~encoded };
	ucontext_t own, fiber;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = FIBER_BYTES };
	makecontext(&fiber, wait_in_place, 0);
	swapcontext(&own, &fiber);
	(void)root;
}

static void *map(size_t bytes, int flags)
{
	return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

/* All of a suspended stack is a root, so what the call of mmap has left there must go. */
static void *below_mapped_fiber(void *encoded)
{
	char *stack = map(FIBER_BYTES, MAP_PRIVATE);

	clear_dead_stack();
	switch_to_fiber((uintptr_t)encoded, stack);
	return NULL;
}

/* The suspended frame that holds the root lies below the stack pointer. */
static void *below_inner_fiber(void *encoded)
{
	char stack[FIBER_BYTES] = { 0 };

	clear_dead_stack();
	switch_to_fiber((uintptr_t)encoded, stack);
	return NULL;
}

static ucontext_t scheduler, suspended;
static uintptr_t for_fiber;

static void hold_and_yield(void)
{
	volatile uintptr_t root = ~for_fiber;

	swapcontext(&suspended, &scheduler);
	(void)root;
}

static void suspend_fiber(uintptr_t encoded)
{
	for_fiber = encoded;
	getcontext(&suspended);
	suspended.uc_stack =
		(stack_t){ .ss_sp = map(FIBER_BYTES, MAP_PRIVATE), .ss_size = FIBER_BYTES };
	makecontext(&suspended, hold_and_yield, 0);
	swapcontext(&scheduler, &suspended);
}

static uintptr_t *hold_in_mapping(const char *kind, int flags)
{
	uintptr_t *mapping = map(PAGE, flags);

	mapping[9] = ~new_root(kind);
	return mapping;
}

static struct {
	const char *kind;
	void *(*run)(void *encoded);
	uintptr_t encoded;
} holders[] = { { "stack", on_stack, 0 },
		{ "tls", in_tls, 0 },
		{ "key", in_key, 0 },
		{ "register", in_register, 0 },
		{ "below_mapped_fiber", below_mapped_fiber, 0 },
		{ "below_inner_fiber", below_inner_fiber, 0 },
		{ NULL, NULL, 0 } };

static void *make_roots(void *unused)
{
	struct epoll_event event = { EPOLLIN, { .u64 = ~new_root("epoll") } };

	epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, STDIN_FILENO, &event);
	global_root = ~new_root("global");
	hold_in_mapping("mapping", MAP_PRIVATE);
	hold_in_mapping("shared", MAP_SHARED);
	mprotect(hold_in_mapping("read_only", MAP_PRIVATE), PAGE, PROT_READ);
	madvise(hold_in_mapping("not_forked", MAP_PRIVATE), PAGE, MADV_DONTFORK);
	madvise(hold_in_mapping("wiped", MAP_PRIVATE), PAGE, MADV_WIPEONFORK);
	for_fiber = new_root("fiber");
	for (size_t i = 0; holders[i].kind; i++)
		holders[i].encoded = new_root(holders[i].kind);
	return unused;
}

/* The registers and the stack of a thread that has ended hold nothing. */
static void run_apart(void *(*step)(void *), size_t argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, step, (void *)argument);
	pthread_join(thread, NULL);
}

/* Their stacks are too small for libc to give them that of a thread that has ended. */
static void start_holders(void)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 4 * FIBER_BYTES);
	for (size_t i = 0; holders[i].kind; i++) {
		pthread_create(&thread, &attributes, holders[i].run, (void *)holders[i].encoded);
		sem_wait(&is_in_place);
	}
}

static void go_on_in_child(void)
{
	int status;

	fflush(stdout);
	if (fork() != 0)
		_exit(wait(&status) < 0 || status);
}

int main(int argc, char **argv)
{
	static char output[BUFSIZ];
	bool forks = false, damages = false;

	/* A buffer from malloc would have stale pointers. */
	setvbuf(stdout, output, _IOFBF, sizeof(output));
	seed[1] = (unsigned short)atoi(argv[1]);
	wanted_count = (size_t)atoi(argv[2]);
	for (int i = 3; i < argc; i++) {
		forks |= !strcmp(argv[i], "fork");
		damages |= !strcmp(argv[i], "damage");
		uses_spare_bytes |= !strcmp(argv[i], "usable");
	}
	sem_init(&is_in_place, 0, 0);
	for (size_t third = 1; third <= 3; third++) {
		run_apart(make_nodes, wanted_count * third / 3);
		if (forks && third < 3)
			go_on_in_child();
	}
	run_apart(link_nodes, 0);
	run_apart(make_roots, 0);
	suspend_fiber(for_fiber);
	start_holders();
	clear_dead_stack();
	litter_dead_stack();
	if (damages)
		memset((char *)global_root - HEADER, 0, HEADER);
	printf("ready %d\n", getpid());
	fflush(stdout);
	for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
		;
	_exit(0);
}

/* NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-optin.portability.UnixAPI) */
