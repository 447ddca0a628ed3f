#include "cli/attach/inner_entries.h"

#include <string.h>
#include <sys/param.h>
#include <ucontext.h>

#include "cli/common/array.h"

#ifdef __x86_64__

static const struct detour *patch_around(const struct patches *patches, uint64_t pc)
{
	for (const struct detour *one = patches->list; one < patches->list + patches->count; one++)
		if (pc - one->site < PATCH_BYTES && one->moved[pc - one->site])
			return one;
	return NULL;
}

static uint64_t moved(const struct patches *patches, uint64_t pc)
{
	const struct detour *detour = patch_around(patches, pc);

	return detour ? detour->trampoline + detour->moved[pc - detour->site] : pc;
}

/* Four bytes must match, so there is no need to know where instructions start. */
static const struct detour *find_branch_in(const struct patches *patches, uint64_t start,
					   uint64_t end)
{
	enum { BRANCH_BYTES = 6, JUMP = 0xe9, ESCAPE = 0x0f, CONDITIONAL_JUMP = 0x80 };
	uint8_t *code = cli_must(calloc(1, end - start));
	const struct detour *found = NULL;
	int32_t distance;

	remote_read(patches->remote, start, code, end - start);
	for (const uint8_t *at = code; !found && at + BRANCH_BYTES <= code + (end - start); at++) {
		if (at[1] != JUMP && (at[0] != ESCAPE || (at[1] & 0xf0) != CONDITIONAL_JUMP))
			continue;
		memcpy(&distance, at + 2, sizeof(distance));
		found = patch_around(patches, start + (at - code) + BRANCH_BYTES + distance);
	}
	free(code);
	return found;
}

static bool has_detour(const struct patches *patches, const struct region *region)
{
	for (const struct detour *one = patches->list; one < patches->list + patches->count; one++)
		if (one->entry >= region->start && one->entry < region->end)
			return true;
	return false;
}

/* A compiler moves a function's rare paths to the start of the module's code. */
const struct detour *inner_entries_find_branch(const struct patches *patches)
{
	enum { COLD_BYTES = 64 << 10 };
	const struct detour *found = NULL;

	for (size_t i = 0; !found && i < patches->count; i++) {
		const struct detour *one = &patches->list[i];

		found = find_branch_in(patches, one->entry, one->entry + MAX(one->bytes, 1));
	}
	array_each(region, patches->remote->regions.list, patches->remote->regions.count)
		if (!found && has_detour(patches, region))
			found = find_branch_in(patches, region->start,
					       MIN(region->end, region->start + COLD_BYTES));
	return found;
}

/* The kernel saves the code segment, and puts the floating-point state just above the frame. */
static bool is_signal_context(const mcontext_t *saved, uint64_t address)
{
	enum { USER_CODE_SEGMENT = 0x33, FRAME_BYTES = 1024 };

	return (uint16_t)saved->gregs[REG_CSGSFS] == USER_CODE_SEGMENT &&
	       (uintptr_t)saved->fpregs - address < FRAME_BYTES;
}

/* Returns the stack pointer of an interrupted frame that lies elsewhere, or 0. */
static uint64_t move_handlers(const struct patches *patches, uint64_t stack_pointer)
{
	static uint64_t words[(256 << 10) / sizeof(uint64_t)];
	struct remote *remote = patches->remote;
	uint64_t start = stack_pointer & -sizeof(*words), next = 0;

	if (!regions_find(&remote->regions, start))
		remote_reread_regions(remote);
	const struct region *stack = regions_find(&remote->regions, start);
	size_t bytes = stack ? MIN(stack->end - start, sizeof(words)) : 0;

	if (!remote_read(remote, start, words, bytes))
		return 0;
	for (size_t at = 0; at + sizeof(mcontext_t) <= bytes; at += sizeof(*words)) {
		const mcontext_t *saved = (const void *)&words[at / sizeof(*words)];

		if (!is_signal_context(saved, start + at))
			continue;
		uint64_t pc = moved(patches, saved->gregs[REG_RIP]);

		if (pc != (uint64_t)saved->gregs[REG_RIP])
			remote_write(remote, start + at + REG_RIP * sizeof(pc), &pc, sizeof(pc));
		/* A handler on an alternate stack may have interrupted one on the usual stack. */
		if (!next && saved->gregs[REG_RSP] - start >= bytes)
			next = saved->gregs[REG_RSP];
	}
	return next;
}

void inner_entries_move_thread(const struct patches *patches, struct tracee *thread)
{
	enum { MAX_STACKS = 4 };
	uint64_t stack_pointer = thread->registers.stack_pointer;

	if (patch_around(patches, thread->registers.pc)) {
		registers_move_pc(&thread->registers, moved(patches, thread->registers.pc));
		registers_set(thread->tid, &thread->registers);
	}
	for (int i = 0; stack_pointer && i < MAX_STACKS; i++)
		stack_pointer = move_handlers(patches, stack_pointer);
}

#else

const struct detour *inner_entries_find_branch(const struct patches *patches)
{
	(void)patches;
	return NULL;
}

void inner_entries_move_thread(const struct patches *patches, struct tracee *thread)
{
	(void)patches;
	(void)thread;
}

#endif
