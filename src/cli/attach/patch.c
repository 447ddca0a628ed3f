#include "cli/attach/patch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/attach/trampoline.h"
#include "cli/common/array.h"
#include "cli/trace/resume.h"

static bool has_code(const struct patches *patches, const struct detour *detour,
		     const uint8_t *code)
{
	uint8_t found[WRITTEN_BYTES];

	return detour->site && remote_read(patches->remote, detour->site, found, sizeof(found)) &&
	       !memcmp(found, code, sizeof(found));
}

bool patches_read(struct patches *patches, const struct attach_request *request)
{
	patches->address = request->detours;
	patches->lowest = UINT64_MAX;
	patches->count = MIN(request->detour_count, MAX_DETOURS);
	if (!remote_read(patches->remote, patches->address, patches->list,
			 patches->count * sizeof(struct detour)))
		return false;
	for (struct detour *one = patches->list; one < patches->list + patches->count; one++) {
		one->name[sizeof(one->name) - 1] = '\0';
		patches->lowest = MIN(patches->lowest, one->entry);
		patches->highest = MAX(patches->highest, one->entry + PROLOGUE_BYTES);
		patches->placed_count += has_code(patches, one, one->patch);
	}
	return true;
}

static uint64_t distance(uint64_t one, uint64_t other)
{
	return one < other ? other - one : one - other;
}

/* The stack and the heap grow into a gap from its far end, which is thus left to them. */
static uint64_t nearest_gap(const struct regions *regions, uint64_t address, size_t bytes)
{
	enum { LOWEST_ADDRESS = 1 << 20 };
	uint64_t best = 0, start = LOWEST_ADDRESS;

	for (size_t i = 0; i < regions->count; start = regions->list[i++].end) {
		uint64_t end = regions->list[i].start, place = end <= address ? end - bytes : start;

		if (end >= start + bytes && distance(place, address) < distance(best, address))
			best = place;
	}
	return best;
}

/* Another thread may take the gap first. Returns 0 if there is none. */
static uint64_t map_near(struct patches *patches, uint64_t address, size_t bytes)
{
	enum { ATTEMPTS = 20 };
	struct remote *remote = patches->remote;
	int64_t result = -EEXIST;

	for (int i = 0; i < ATTEMPTS && result == -EEXIST; i++) {
		remote_reread_regions(remote);
		uint64_t place = nearest_gap(&remote->regions, address, bytes);
		struct remote_call call = {
			.function = remote_symbol(remote, "libc.so", "mmap"),
			.arguments = { place, bytes, PROT_READ | PROT_EXEC,
				       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1 },
			.sigreturn = remote->sigreturn
		};

		if (!place || distance(place, address) > DETOUR_REACH_BYTES ||
		    tracee_call(patches->thread, remote->memory_fd, &call, &result))
			return 0;
	}
	return MAX(result, 0);
}

/* Each detour has the same place in every area, and one area mostly serves all. */
static bool make_trampolines(struct patches *patches, struct refusal *why)
{
	size_t bytes = ROUND_UP(patches->count * DETOUR_CODE_BYTES, (size_t)getpagesize());
	uint64_t areas[MAX_DETOURS + 1] = { 0 };

	for (size_t i = 0; i < patches->count; i++) {
		struct detour *detour = &patches->list[i];
		uint8_t prologue[PROLOGUE_BYTES] = { 0 };
		struct detour_code code;
		uint64_t *area = areas;

		while (*area && distance(*area, detour->entry) > DETOUR_REACH_BYTES)
			area++;
		if (!*area && !(*area = map_near(patches, detour->entry, bytes)))
			return refuse(why, "it has no room for code near its %s", detour->name);
		remote_read(patches->remote, detour->entry, prologue, sizeof(prologue));
		if (!trampoline_make(detour, prologue, *area + i * sizeof(code), &code))
			return refuse(why, "the first instructions of its %s cannot be moved",
				      detour->name);
		if (!remote_write(patches->remote, *area + i * sizeof(code), &code, sizeof(code)))
			return refuse(why, "its code cannot be changed");
	}
	return remote_write(patches->remote, patches->address, patches->list,
			    patches->count * sizeof(struct detour)) ||
	       tracee_refuse(patches->remote->pid, ESRCH, why);
}

bool patches_prepare(struct patches *patches, struct refusal *why)
{
	if (!patches->list[patches->count - 1].trampoline)
		return make_trampolines(patches, why);
	for (const struct detour *one = patches->list; one < patches->list + patches->count; one++)
		if (!has_code(patches, one, one->original) && !has_code(patches, one, one->patch))
			return refuse(why, "another tool has changed the code of its %s",
				      one->name);
	return true;
}

/* For the address of an instruction that a patch will cut, that of its copy; otherwise 0. */
static uint64_t moved_to(const struct patches *patches, uint64_t pc)
{
	for (const struct detour *one = patches->list; one < patches->list + patches->count; one++)
		if (pc - one->site < PATCH_BYTES && one->moved[pc - one->site])
			return one->trampoline + one->moved[pc - one->site];
	return 0;
}

/* A signal handler may return to such an instruction too. Its address is then on the stack. */
static void move_thread(const struct patches *patches, struct tracee *thread)
{
	static uint64_t words[(256 << 10) / sizeof(uint64_t)];
	struct remote *remote = patches->remote;
	uint64_t start = thread->registers.stack_pointer & -sizeof(*words);
	uint64_t pc = moved_to(patches, thread->registers.pc);

	if (!regions_find(&remote->regions, start))
		remote_reread_regions(remote);
	const struct region *stack = regions_find(&remote->regions, start);
	size_t bytes = stack ? MIN(stack->end - start, sizeof(words)) : 0;

	if (pc) {
		registers_move_pc(&thread->registers, pc);
		registers_set(thread->tid, &thread->registers);
	}
	if (!remote_read(remote, start, words, bytes))
		return;
	for (size_t i = 0; i < bytes / sizeof(*words); i++)
		if (words[i] - patches->lowest < patches->highest - patches->lowest &&
		    (pc = moved_to(patches, words[i])))
			remote_write(remote, start + i * sizeof(*words), &pc, sizeof(pc));
}

bool patches_write(struct patches *patches, bool places, struct refusal *why)
{
	struct remote *remote = patches->remote;
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC);

	array_add(remote->threads, remote->thread_count, *patches->thread);
	bool is_well = remote_stop_all(remote, why);

	for (size_t i = 0; is_well && places && i < remote->thread_count; i++)
		move_thread(patches, &remote->threads[i]);
	for (struct detour *one = patches->list; is_well && one < patches->list + patches->count;
	     one++)
		if (has_code(patches, one, places ? one->original : one->patch))
			is_well =
				remote_write(remote, one->site, places ? one->patch : one->original,
					     WRITTEN_BYTES) ||
				refuse(why, "its code cannot be changed");
	*patches->thread = remote->threads[0];
	remote->threads[0] = remote->threads[--remote->thread_count];
	resume_all(remote);
	patches->pause_ns = remote->thread_count ? os_clock_ns(CLOCK_MONOTONIC) - start_ns : 0;
	return is_well;
}
