#include "cli/attach/patch.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/os.h"
#include "base/texts.h"
#include "cli/attach/inner_entries.h"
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
	patches->count = MIN(request->detour_count, MAX_DETOURS);
	if (!remote_read(patches->remote, patches->address, patches->list,
			 patches->count * sizeof(struct detour)))
		return false;
	for (struct detour *one = patches->list; one < patches->list + patches->count; one++) {
		one->name[sizeof(one->name) - 1] = '\0';
		patches->placed_count += has_code(patches, one, one->patch);
	}
	return true;
}

static uint64_t distance(uint64_t one, uint64_t other)
{
	return one < other ? other - one : one - other;
}

/*
 * The top of a gap below is best, since the heap grows into a gap from its bottom. Above a library,
 * the bottom of a gap will do, since the stack grows from the top.
 */
static uint64_t nearest_gap(const struct regions *regions, uint64_t address, size_t bytes)
{
	enum { LOWEST_ADDRESS = 1 << 20 };
	uint64_t best = 0, start = LOWEST_ADDRESS;

	for (size_t i = 0; i < regions->count; start = regions->list[i++].end) {
		uint64_t end = regions->list[i].start;

		if (end < start + bytes)
			continue;
		if (end > address)
			return best && address - best <= DETOUR_REACH_BYTES ? best : start;
		best = end - bytes;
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

static bool refuse_prologue(const struct detour *detour, struct refusal *why)
{
	return refuse(why, "the first instructions of its %s cannot be moved", detour->name);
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
			return refuse_prologue(detour, why);
		if (!remote_write(patches->remote, *area + i * sizeof(code), &code, sizeof(code)))
			return refuse(why, "its code cannot be changed");
	}
	const struct detour *entered = inner_entries_find_branch(patches);

	if (entered)
		return refuse_prologue(entered, why);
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

static bool releases(const char *name)
{
	return strstr(name, "free") || strstr(name, "realloc") || strstr(name, "rallocx") ||
	       strstr(name, "dallocx") || strstr(name, "munmap") || starts_with(name, "_Zd");
}

static bool write_some(struct patches *patches, bool places, bool of_releasing)
{
	for (struct detour *one = patches->list; one < patches->list + patches->count; one++)
		if (releases(one->name) == of_releasing &&
		    has_code(patches, one, places ? one->original : one->patch) &&
		    !remote_write(patches->remote, one->site, places ? one->patch : one->original,
				  WRITTEN_BYTES))
			return false;
	return true;
}

bool patches_write(struct patches *patches, bool places, struct refusal *why)
{
	struct remote *remote = patches->remote;
	int64_t start_ns = os_clock_ns(CLOCK_MONOTONIC);

	array_add(remote->threads, remote->thread_count, *patches->thread);
	bool is_well = remote_stop_all(remote, why);

	for (size_t i = 0; is_well && places && i < remote->thread_count; i++)
		inner_entries_move_thread(patches, &remote->threads[i]);
	/* If the tracer is killed half way, no block is sampled whose free would go unseen. */
	if (is_well &&
	    !(write_some(patches, places, places) && write_some(patches, places, !places)))
		is_well = refuse(why, "its code cannot be changed");
	*patches->thread = remote->threads[0];
	remote->threads[0] = remote->threads[--remote->thread_count];
	resume_all(remote);
	patches->pause_ns = remote->thread_count ? os_clock_ns(CLOCK_MONOTONIC) - start_ns : 0;
	return is_well;
}
