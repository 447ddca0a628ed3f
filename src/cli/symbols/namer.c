#include "cli/symbols/namer.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/writer.h"
#include "cli/symbols/frame_table.h"
#include "cli/symbols/module_cache.h"
#include "cli/symbols/perf_map.h"
#include "cli/symbols/second_mapping.h"
#include "report/stack_text.h"
#include "report/tables.h"

struct namer {
	struct snapshot *snapshot;
	const struct binary_search *search;
	int64_t running_pid; /* 0 unless the process runs, and we can see it */
	uid_t owner;
	htab_t known;
	bool *warned; /* for each module */
	struct perf_map perf_map;
	struct second_mappings second_mappings;
	bool has_read_maps; /* those two */
	struct arena scratch;
};

/* All namers share the open modules, and `run` names stacks in two threads. */
static pthread_mutex_t modules_lock = PTHREAD_MUTEX_INITIALIZER;

/* For a name that is no symbol, and must stay as it is. */
static struct source_frame frame_of_text(struct arena *arena, const char *name)
{
	name = source_text_keep(arena, name);
	return (struct source_frame){ .symbol = name, .function = name, .full_function = name };
}

/* The library cannot demangle, so the names in its dumps may be symbols. */
static struct source_frames frames_of_rows(struct arena *arena, const struct stack_frame_row *rows,
					   size_t count)
{
	struct source_frame *list = cli_must(arena_array(arena, count, sizeof(*list)));

	for (size_t i = 0; i < count; i++) {
		const char *name = rows[i].function;

		list[i] = name && name[0] == '_' && !strpbrk(name, ":(<") ?
				  source_frame_of_symbol(arena, name, NULL, 0) :
				  frame_of_text(arena, name);
		list[i].file = rows[i].file;
		list[i].line = rows[i].line > 0 && rows[i].line <= INT32_MAX ? rows[i].line : 0;
	}
	return (struct source_frames){ list, count };
}

static void learn_from_rows(struct namer *namer, const struct call_stack *stack)
{
	size_t count, first = 0, depth = 0;
	const struct stack_frame_row *rows = stack_text_frames(namer->snapshot, stack->id, &count);

	for (size_t i = 0; i < count && depth < stack->depth; i++) {
		if (rows[i].inlined == 1)
			continue;
		struct code_address address = stack->addresses[depth++];

		if (rows[first].function || rows[first].file) {
			struct frame_entry *entry = frame_table_entry(
				namer->known, &namer->scratch, address.module, address.offset);

			if (!entry->frames.count)
				entry->frames = frames_of_rows(&namer->snapshot->arena,
							       &rows[first], i + 1 - first);
		}
		first = i + 1;
	}
}

struct namer *namer_begin(struct snapshot *snapshot, const struct target *target,
			  const struct binary_search *search)
{
	struct namer *namer = cli_must(calloc(1, sizeof(*namer)));

	pthread_mutex_lock(&modules_lock);
	namer->snapshot = snapshot;
	namer->search = search;
	namer->running_pid = target && target_pid_is_visible(target) ? target_pid(target) : 0;
	namer->owner = target ? target_owner(target) : geteuid();
	namer->known = frame_table_create();
	namer->warned = cli_must(calloc(snapshot->tables[TABLE_MODULES].count + 1, sizeof(bool)));
	for (size_t i = 0; i < table_call_stack_count(snapshot); i++)
		learn_from_rows(namer, table_call_stack(snapshot, i));
	module_cache_refresh();
	return namer;
}

void namer_end(struct namer *namer)
{
	perf_map_release(&namer->perf_map);
	second_mappings_release(&namer->second_mappings);
	htab_delete(namer->known);
	arena_release(&namer->scratch);
	free(namer->warned);
	free(namer);
	pthread_mutex_unlock(&modules_lock);
}

/* Replaces what an earlier search said of the module, perhaps on another machine. */
static void set_warning(struct snapshot *snapshot, const struct module_row *module,
			const char *fault)
{
	const char **warnings = cli_must(
		arena_array(&snapshot->arena, snapshot->warning_count + 1, sizeof(char *)));
	struct writer text = writer_growing(&snapshot->arena);
	size_t count = 0;

	writer_format(&text, "no names from %s: ", module->module);
	for (size_t i = 0; i < snapshot->warning_count; i++)
		if (strncmp(snapshot->warnings[i], text.text, text.length) != 0)
			warnings[count++] = snapshot->warnings[i];
	if (fault) {
		writer_text(&text, fault);
		warnings[count++] = text.text;
	}
	snapshot->warnings = warnings;
	snapshot->warning_count = count;
}

static bool is_vdso(const struct module_row *module)
{
	return strstr(module->module, "vdso") && !strchr(module->module, '/');
}

static int detail_of(struct source_frames frames)
{
	return frames.count ? 2 * !!frames.list[0].file + !!frames.list[0].function : 0;
}

static void find_in_module(struct namer *namer, const struct module_row *module,
			   struct frame_entry *entry)
{
	const char *fault;
	struct binary *binary =
		module_cache_open(module, namer->running_pid, namer->search, &fault);

	if (!namer->warned[entry->module] && (binary || !entry->frames.count)) {
		namer->warned[entry->module] = true;
		set_warning(namer->snapshot, module, binary || is_vdso(module) ? NULL : fault);
	}
	if (!binary)
		return;
	struct source_frames found = binary_find(binary, entry->offset);

	/* The machine that made the dump may have had a debug file that this one lacks. */
	if (detail_of(found) >= detail_of(entry->frames))
		entry->frames = source_frames_copy(&namer->snapshot->arena, found);
}

static void read_maps(struct namer *namer)
{
	const char *root = namer->search->root ? namer->search->root : "";
	char process_root[64];

	snprintf(process_root, sizeof(process_root), "/proc/%ld/root", namer->running_pid);
	perf_map_read(&namer->perf_map, namer->snapshot, namer->running_pid ? process_root : root,
		      namer->owner, namer->running_pid);
	if (namer->running_pid)
		second_mappings_read(&namer->second_mappings, namer->snapshot, namer->running_pid);
	namer->has_read_maps = true;
}

static struct source_frames find_at_file_offset(struct binary *binary, uint64_t offset)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(binary_elf(binary), i, &segment); i++)
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
			return binary_find(binary, offset - segment.p_offset + segment.p_vaddr);
	return source_frames_unknown;
}

static struct source_frames find_outside_modules(struct namer *namer, uint64_t address)
{
	struct arena *arena = &namer->snapshot->arena;
	const char *fault;
	uint64_t offset;

	if (!namer->has_read_maps)
		read_maps(namer);
	const struct module_row *module =
		second_mappings_find(&namer->second_mappings, address, &offset);
	struct binary *binary =
		module ? module_cache_open(module, namer->running_pid, namer->search, &fault) :
			 NULL;

	if (binary)
		return source_frames_copy(arena, find_at_file_offset(binary, offset));
	struct source_frame *frame = cli_must(arena_array(arena, 1, sizeof(*frame)));

	*frame = frame_of_text(arena, perf_map_find(&namer->perf_map, address));
	return (struct source_frames){ frame, 1 };
}

struct source_frames namer_find(struct namer *namer, struct code_address address)
{
	const struct module_row *module = module_of_address(namer->snapshot, address);
	struct frame_entry *entry =
		frame_table_entry(namer->known, &namer->scratch, address.module, address.offset);

	if (!entry->note && module)
		find_in_module(namer, module, entry);
	else if (!entry->note && !entry->frames.count)
		entry->frames = find_outside_modules(namer, address.offset);
	/* Any note marks the entry as searched for. */
	entry->note = namer;
	return entry->frames.count ? entry->frames : source_frames_unknown;
}
