/* Legal callers of malloc on which a careless stack unwinder crashes or hangs. */
#include <execinfo.h>
#include <link.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "host.h"

/* Blocks of this size are sampled under the default period too. */
enum { LARGE_BYTES = 600000 };

static char *map_between_guards(size_t bytes)
{
	size_t page = getpagesize();
	char *start = mmap(NULL, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(start != MAP_FAILED && mprotect(start + page, bytes, PROT_READ | PROT_WRITE) == 0);
	return start + page;
}

#ifdef __x86_64__
/* Defines a function that calls malloc, and whose unwind tables say these things. */
#define WRONG_TABLES(name, tables)                                             \
	void *name(size_t size);                                               \
	__asm__(".pushsection .text; .type " #name ", @function\n" #name ":\n" \
		".cfi_startproc; push %rbx; mov $0x10, %ebx\n" tables "\n"     \
		"call malloc@PLT; pop %rbx; ret; .cfi_endproc\n"               \
		".size " #name ", . - " #name "; .popsection")

WRONG_TABLES(forgotten_push, "");
WRONG_TABLES(distant_frame, ".cfi_def_cfa_offset 0x40000000");
WRONG_TABLES(junk_base, ".cfi_def_cfa %rbx, 8");
WRONG_TABLES(its_own_caller, ".cfi_def_cfa_offset 0; .cfi_same_value %rip");
WRONG_TABLES(frame_behind_null, ".cfi_escape 0x0f, 2, 0x30, 0x06");
WRONG_TABLES(endless_expression, ".cfi_escape 0x0f, 3, 0x2f, 0xfd, 0xff");

static void *call_through_wrong_tables(void *first)
{
	void *(*const callers[])(
		size_t) = { forgotten_push, distant_frame,     junk_base,
			    its_own_caller, frame_behind_null, endless_expression };

	for (uintptr_t i = 0; i < 120; i++) {
		size_t size = i % 2 ? 90 : LARGE_BYTES;

		free(memset(tallied(callers[(i / 2 + (uintptr_t)first) % 6](size), size), 1, 90));
	}
	return NULL;
}

/* Nothing throws, so the program itself never needs the tables. */
static void wrong_tables(void)
{
	pthread_t threads[6];

	for (uintptr_t i = 0; i < 6; i++)
		threads[i] = start_small_thread(call_through_wrong_tables, (void *)i);
	for (int i = 0; i < 6; i++)
		join_thread(threads[i]);
	call_through_wrong_tables(NULL);
}

/* The code is in no module, has junk in rbp, and ends at the last byte before a guard page. */
static void generated_code(void)
{
	/* push rbp; push rsi twice; mov rbp, rsi; call rdx; pop rcx twice; pop rbp; ret */
	static const unsigned char code[] = { 0x55, 0x56, 0x56, 0x48, 0x89, 0xf5,
					      0xff, 0xd2, 0x59, 0x59, 0x5d, 0xc3 };
	char *page = map_between_guards(4096);
	void *(*call)(size_t argument, uintptr_t rbp, void *function) =
		memcpy(page + 4096 - sizeof(code), code, sizeof(code));
	uintptr_t guard = (uintptr_t)page + 4096;
	uintptr_t own_caller[2] = { (uintptr_t)own_caller, (uintptr_t)generated_code };
	uintptr_t unreadable_caller[2] = { guard, 1 };
	uintptr_t frame = (uintptr_t)own_caller;
	const uintptr_t junk[] = { 0,
				   1,
				   0x1000,
				   -8,
				   UINT64_C(1) << 63,
				   guard,
				   guard - 8,
				   frame,
				   frame + 3,
				   frame + (16 << 20),
				   (uintptr_t)unreadable_caller };

	CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
	for (int i = 0; i < 4400; i++) {
		size_t size = i % 4 ? 64 : LARGE_BYTES;
		void *block = tallied(call(size, junk[i % 11], malloc), size);

		call((size_t)memset(block, 1, 64), junk[i % 11], free);
	}
}
#define MACHINE_SCENES SCENE(wrong_tables), SCENE(generated_code),
#else
#define MACHINE_SCENES
#endif

enum { FIBERS = 32, TURNS = 40 };

static ucontext_t scheduler, fibers[FIBERS];

/* NOLINTNEXTLINE(misc-no-recursion): it makes stacks of several depths. */
static __attribute__((noinline)) void churn_at_depth(int depth, size_t size)
{
	if (depth)
		churn_at_depth(depth - 1, size);
	else
		churn(size);
}

static void run_fiber(int number)
{
	for (int i = 0; i < TURNS; i++) {
		churn_at_depth(i % 8, i % 4 ? 100 + number : 200000);
		swapcontext(&fibers[number], &scheduler);
	}
}

static void *schedule(void *unused)
{
	size_t page = getpagesize();

	churn(1);
	for (int i = 0; i < FIBERS; i++) {
		CHECK(getcontext(&fibers[i]) == 0);
		fibers[i].uc_stack.ss_sp = memset(map_between_guards(page), 0xa5, page);
		fibers[i].uc_stack.ss_size = page;
		fibers[i].uc_link = &scheduler;
		makecontext(&fibers[i], (void (*)(void))run_fiber, 1, i);
	}
	for (int turn = 0; turn < (TURNS + 1) * FIBERS; turn++)
		swapcontext(&scheduler, &fibers[turn % FIBERS]);
	return unused;
}

/* Each stack is one page, with a guard page at either end. */
static void small_fibers(void)
{
	schedule(NULL);
	join_thread(start_thread(schedule, NULL));
}

static sem_t lock_is_held, other_has_allocated;

static void *burst(void *unused)
{
	for (int i = 0; i < 40; i++)
		churn(i % 2 ? 80 : LARGE_BYTES);
	return unused;
}

static int hold_loader_lock(struct dl_phdr_info *module, size_t size, void *unused)
{
	(void)module;
	(void)size;
	burst(unused);
	CHECK(sem_post(&lock_is_held) == 0 && sem_wait(&other_has_allocated) == 0);
	return 1;
}

static void *burst_under_foreign_lock(void *unused)
{
	CHECK(sem_wait(&lock_is_held) == 0);
	burst(NULL);
	CHECK(sem_post(&other_has_allocated) == 0);
	return unused;
}

static void loader_lock(void)
{
	CHECK(sem_init(&lock_is_held, 0, 0) == 0 && sem_init(&other_has_allocated, 0, 0) == 0);
	pthread_t other = start_thread(burst_under_foreign_lock, NULL);

	dl_iterate_phdr(hold_loader_lock, NULL);
	join_thread(other);
}

void __register_frame(void *table);
void __deregister_frame(void *table);

/* libgcc allocates its index of a JIT's frames while it holds the lock of its own unwinder. */
static void registered_frames(void)
{
	enum { FUNCTIONS = 20000, FUNCTION_BYTES = 16 };
	static char code[FUNCTIONS][FUNCTION_BYTES];
	static struct {
		unsigned char cie[24];
		struct fde {
			uint32_t length, bytes_to_cie;
			void *start;
			size_t size;
		} fdes[FUNCTIONS];
		uint32_t end;
	} table = { .cie = { 20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1 } };
	void *frames[8];

	for (int i = 0; i < FUNCTIONS; i++)
		table.fdes[i] = (struct fde){ sizeof(struct fde) - sizeof(uint32_t),
					      (char *)&table.fdes[i].bytes_to_cie - (char *)&table,
					      code[i], FUNCTION_BYTES };
	for (int i = 0; i < 20; i++) {
		pthread_t other = start_thread(burst, NULL);

		__register_frame(&table);
		CHECK(backtrace(frames, 8) > 0);
		__deregister_frame(&table);
		join_thread(other);
	}
}

SCENES(MACHINE_SCENES SCENE(small_fibers), SCENE(loader_lock), SCENE(registered_frames));
