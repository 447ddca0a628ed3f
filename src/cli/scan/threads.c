/* Unwinds the threads of the copy, to tell which function each word of a stack belongs to. */
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/scan/image.h"
#include "cli/symbols/debug_info.h"
#include "cli/trace/registers.h"
#include "report/user_frame.h"

#ifdef __x86_64__
enum { DWARF_STACK_POINTER = 7 };
static const unsigned callee_saved[] = { 3, 6, 12, 13, 14, 15 };
#else
enum { DWARF_STACK_POINTER = 31 };
static const unsigned callee_saved[] = { 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29 };
#endif

enum { MAX_FRAMES = 1024 };

struct unwinding {
	struct image *image;
	struct copied_thread thread; /* with the registers from which to go on */
	bool has_crossed_signal;
	struct thread_frame frames[MAX_FRAMES];
	size_t frame_count;
	bool is_in_exit;
	size_t exit_depth;
	Dwarf_Word saved[ARRAY_LENGTH(callee_saved)]; /* as the caller of exit() left them */
};

/* libdwfl requires this, though get_thread makes it needless. */
static pid_t next_thread(Dwfl *session, void *context, void **thread)
{
	(void)session;
	(void)context;
	(void)thread;
	return 0;
}

static bool get_thread(Dwfl *session, pid_t tid, void *context, void **thread)
{
	(void)session;
	(void)tid;
	*thread = context;
	return true;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
	(void)session;
	*word = image_word(((struct unwinding *)context)->image, address);
	return true;
}

static bool set_registers(Dwfl_Thread *state, void *context)
{
	const struct copied_thread *thread = &((struct unwinding *)context)->thread;

	dwfl_thread_state_register_pc(state, thread->pc);
	return dwfl_thread_state_registers(state, 0, thread->dwarf_register_count,
					   thread->dwarf_registers);
}

/* A register of which a frame says nothing keeps its value. */
static void leave_exit(struct unwinding *unwinding, Dwfl_Frame *state, uint64_t pc, bool is_exact)
{
	const struct loaded_module *module = image_module_at(unwinding->image, pc);

	for (size_t i = 0; i < ARRAY_LENGTH(callee_saved); i++)
		dwfl_frame_reg(state, callee_saved[i], &unwinding->saved[i]);
	if (!unwinding->frame_count)
		return;
	/* Code that a signal has interrupted may have pointers in any register. */
	unwinding->is_in_exit =
		!is_exact && module &&
		(module == image_module_at(unwinding->image, unwinding->thread.pc) ||
		 module_is(&module->row, "libc.so libheapledger "));
	unwinding->exit_depth = is_exact ? 0 : unwinding->frame_count;
}

/* On AArch64 the return from a handler has no unwind table, so we read the saved registers. */
static bool cross_signal(struct unwinding *unwinding, uint64_t pc, uint64_t stack_pointer)
{
#ifdef __aarch64__
	uint64_t saved = stack_pointer + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext),
		 code;

	image_read(unwinding->image, pc, &code, sizeof(code));
	if (memcmp(&code, sigreturn_code, sizeof(code)) != 0)
		return false;
	image_read(unwinding->image, saved + offsetof(mcontext_t, regs),
		   unwinding->thread.dwarf_registers, sizeof(unwinding->thread.dwarf_registers));
	unwinding->thread.pc = image_word(unwinding->image, saved + offsetof(mcontext_t, pc));
	return true;
#else
	(void)unwinding, (void)pc, (void)stack_pointer;
	return false;
#endif
}

static int add_frame(Dwfl_Frame *state, void *context)
{
	struct unwinding *unwinding = context;
	struct thread_frame frame;
	bool is_exact;

	if (!dwfl_frame_pc(state, &frame.pc, &is_exact) ||
	    dwfl_frame_reg(state, DWARF_STACK_POINTER, &frame.stack_pointer) != 0)
		return DWARF_CB_ABORT;
	/* Past the start of a fiber, libdw follows a frame pointer of 0 on AArch64. */
	if (!is_exact && unwinding->frame_count && frame.stack_pointer < PAGE_BYTES)
		return DWARF_CB_ABORT;
	frame.was_interrupted = is_exact;
	/* A return address may belong to the next function. */
	frame.pc -= !is_exact;
	if (unwinding->is_in_exit)
		leave_exit(unwinding, state, frame.pc, is_exact);
	unwinding->frames[unwinding->frame_count++] = frame;
	if (unwinding->frame_count == MAX_FRAMES)
		return DWARF_CB_ABORT;
	unwinding->has_crossed_signal =
		cross_signal(unwinding, frame.pc + !is_exact, frame.stack_pointer);
	return unwinding->has_crossed_signal ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/* The file is opened only when a frame lies in it. */
static int open_module(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
		       char **path, Elf **elf)
{
	const struct image *image = *context;
	struct binary *binary = image_binary(image, image_module_at(image, base));

	(void)module, (void)name, (void)path, (void)elf;
	return binary ? open(binary_path(binary), O_RDONLY | O_CLOEXEC) : -1;
}

static Dwfl *begin_session(struct unwinding *unwinding)
{
	static const Dwfl_Callbacks files = { .find_elf = open_module,
					      .find_debuginfo = debug_info_find_none };
	static const Dwfl_Thread_Callbacks threads = { .next_thread = next_thread,
						       .get_thread = get_thread,
						       .memory_read = read_word,
						       .set_initial_registers = set_registers };
	struct image *image = unwinding->image;
	Dwfl *session = cli_must(dwfl_begin(&files));

	for (size_t i = 0; i < image->module_count; i++) {
		const struct loaded_module *loaded = &image->modules[i];
		Dwfl_Module *module = dwfl_report_module(session, loaded->row.module,
							 loaded->extent.start, loaded->extent.end);
		void **context;

		if (dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL))
			*context = image;
	}
	dwfl_report_end(session, NULL, NULL);
	dwfl_attach_state(session, NULL, (pid_t)image->pid, &threads, unwinding);
	return session;
}

/* libc puts a thread's TLS and its record above its stack. The main thread has them elsewhere. */
static struct extent find_stack(const struct image *image, const struct copied_thread *thread)
{
	const struct region *region = regions_find(&image->copy.regions, thread->stack_pointer);

	if (region && region->kind == REGION_MAIN_STACK)
		return (struct extent){ region->start, region->end };
	if (!region || thread->thread_pointer < thread->stack_pointer ||
	    thread->thread_pointer >= region->end)
		return (struct extent){ 0 };
	uint64_t end = ROUND_UP(thread->thread_pointer, (uint64_t)PAGE_BYTES);

	return (struct extent){ region->start, end };
}

/* A stub of the PLT may have none, and libdw then finds wrong callers by the frame pointer. */
static bool lacks_unwind_table(Dwfl *session, const struct image *image, uint64_t pc)
{
	const struct loaded_module *module = image_module_at(image, pc);
	Dwarf_Frame *frame = NULL;
	Dwarf_Addr bias = 0;

	if (!module || !module_is_library(&module->row))
		return false;
	Dwarf_CFI *table = dwfl_module_eh_cfi(dwfl_addrmodule(session, pc), &bias);
	bool lacks = dwarf_cfi_addrframe(table, pc - bias, &frame) != 0;

	free(frame);
	return lacks;
}

void threads_unwind(struct image *image)
{
	struct unwinding unwinding = { .image = image };
	Dwfl *session = begin_session(&unwinding);

	image->threads = cli_must(
		arena_array(&image->arena, image->copy.thread_count, sizeof(*image->threads)));
	for (size_t i = 0; i < image->copy.thread_count; i++) {
		struct copied_thread *thread = &image->copy.threads[i];

		unwinding.thread = *thread;
		unwinding.is_in_exit = thread->inner_tid == image->exiting_tid;
		unwinding.frame_count = unwinding.exit_depth = 0;
		unwinding.frames[0] =
			(struct thread_frame){ thread->pc, thread->stack_pointer, true };
		do {
			unwinding.has_crossed_signal = false;
			dwfl_getthread_frames(session, (pid_t)thread->tid, add_frame, &unwinding);
		} while (unwinding.has_crossed_signal);
		size_t count = unwinding.frame_count ? unwinding.frame_count : 1;
		struct thread_frame *frames =
			cli_must(arena_array(&image->arena, count, sizeof(*frames)));

		memcpy(frames, unwinding.frames, count * sizeof(*frames));
		image->threads[i] =
			(struct unwound_thread){ thread,
						 find_stack(image, thread),
						 frames,
						 count,
						 unwinding.exit_depth,
						 lacks_unwind_table(session, image, thread->pc) };
		if (!unwinding.exit_depth)
			continue;
		thread->pc = frames[unwinding.exit_depth].pc;
		thread->word_count = ARRAY_LENGTH(callee_saved);
		memcpy(thread->words, unwinding.saved, sizeof(unwinding.saved));
	}
	dwfl_end(session);
}
