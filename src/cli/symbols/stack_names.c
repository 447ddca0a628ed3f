#include "cli/symbols/stack_names.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/os/regions.h"
#include "cli/symbols/call_target.h"
#include "cli/symbols/frame_names.h"
#include "cli/symbols/module_cache.h"
#include "cli/symbols/perf_map.h"
#include "cli/target/target.h"
#include "report/charge.h"

enum outcome { UNTRIED, FOUND, FOUND_IN_PART };

/*
 * A program may map some of its own code a second time, as node does. The loader does not know of
 * that copy, so the ledger has its addresses in no module. The kernel knows, while the process
 * runs.
 */
struct code_mapping {
	uint64_t start, end, file_offset;
	const struct module_row *module;
};

/* All of it is in the snapshot's arena. */
struct namer {
	struct binary_search search;
	bool full_names;
	int64_t running_pid; /* 0 unless the process runs, and we can see it */
	uid_t owner;
	enum outcome *outcomes; /* for each module */
	struct perf_map perf_map;
	struct code_mapping *code;
	size_t code_count;
	bool has_read_maps; /* those two */
};

/* All snapshots share the open modules, and `run` names stacks in two threads. */
static pthread_mutex_t modules_lock = PTHREAD_MUTEX_INITIALIZER;

/* Replaces what an earlier search said of the module, perhaps on another machine. */
static void set_warning(struct snapshot *snapshot, const struct module_row *module,
			const char *lack, const char *fault)
{
	const char **warnings = cli_must(
		arena_array(&snapshot->arena, snapshot->warning_count + 1, sizeof(char *)));
	struct writer text = writer_growing(&snapshot->arena);
	size_t count = 0;

	writer_format(&text, "%s from %s: ", lack, module->module);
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

static int detail_of(const struct frame *frame)
{
	return 4 * !!frame->inlined_into + 2 * !!frame->file + !!frame->function;
}

static void find_in_module(struct snapshot *snapshot, struct namer *namer, struct frame *frame)
{
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows;
	const char *fault;
	struct binary *binary =
		module_cache_open(frame->module, namer->running_pid, &namer->search, &fault);
	const struct frame *found = binary ? binary_find(binary, frame->offset) : NULL;
	enum outcome *outcome = &namer->outcomes[frame->module - modules];

	/* The machine that made the dump may have had a file that this one lacks. */
	if (found ? detail_of(found) < detail_of(frame) :
		    detail_of(frame) || is_vdso(frame->module))
		return;
	frame->lacks_file = !found || found->lacks_file;
	if (found)
		frame_copy_names(&snapshot->arena, frame, found, namer->full_names);
	if (*outcome == UNTRIED) {
		set_warning(snapshot, frame->module, "no names", found ? NULL : fault);
		set_warning(snapshot, frame->module, "names are missing", NULL);
		*outcome = FOUND;
	}
	if (found && found->lacks_file && *outcome == FOUND) {
		set_warning(snapshot, frame->module, "names are missing", binary_fault(binary));
		*outcome = FOUND_IN_PART;
	}
}

static const struct frame *find_called(struct snapshot *snapshot, const struct frame *caller,
				       const struct module_row *called)
{
	struct namer *namer = snapshot->frames.namer;
	struct frame *frame = NULL;
	const char *fault;

	pthread_mutex_lock(&modules_lock);
	struct binary *binary =
		module_cache_open(caller->module, namer->running_pid, &namer->search, &fault);
	const char *symbol = binary ? call_target_import(binary_elf(binary), caller->offset) : NULL;

	if (symbol) {
		frame = cli_must(arena_array(&snapshot->arena, 1, sizeof(*frame)));
		*frame = frame_of_symbol(&snapshot->arena, symbol, NULL, 0);
		frame->module = called;
		frame->is_searched = true;
	}
	pthread_mutex_unlock(&modules_lock);
	return frame;
}

static void add_code_mapping(struct snapshot *snapshot, struct namer *namer,
			     const struct region *region)
{
	const struct module_row *modules = snapshot->tables[TABLE_MODULES].rows, *found = NULL;

	for (size_t i = 0; i < snapshot->tables[TABLE_MODULES].count; i++) {
		if (strcmp(modules[i].module, region->name) != 0)
			continue;
		/* A path that two builds have had does not tell which of them is mapped. */
		if (found)
			return;
		found = &modules[i];
	}
	if (found)
		namer->code[namer->code_count++] =
			(struct code_mapping){ region->start, region->end, region->offset, found };
}

static void read_maps(struct snapshot *snapshot, struct namer *namer)
{
	const char *root = namer->search.root ? namer->search.root : "";
	int process = namer->running_pid ? regions_open_process(namer->running_pid) : -1;
	char process_root[64];

	snprintf(process_root, sizeof(process_root), "/proc/%ld/root", namer->running_pid);
	perf_map_read(&namer->perf_map, snapshot, namer->running_pid ? process_root : root,
		      namer->owner, namer->running_pid);
	namer->has_read_maps = true;
	if (process < 0)
		return;
	struct regions regions = regions_read(process, false);

	namer->code = cli_must(arena_array(&snapshot->arena, regions.count, sizeof(*namer->code)));
	for (size_t i = 0; i < regions.count; i++)
		if (regions.list[i].is_executable)
			add_code_mapping(snapshot, namer, &regions.list[i]);
	free(regions.list);
	close(process);
}

static const struct frame *find_in_second_mapping(struct namer *namer, uint64_t address)
{
	const char *fault;
	GElf_Phdr segment;

	for (size_t at = 0; at < namer->code_count; at++) {
		const struct code_mapping *code = &namer->code[at];
		uint64_t offset = address - code->start + code->file_offset;
		struct binary *binary = address - code->start < code->end - code->start ?
						module_cache_open(code->module, namer->running_pid,
								  &namer->search, &fault) :
						NULL;

		for (int i = 0; binary && gelf_getphdr(binary_elf(binary), i, &segment); i++)
			if (segment.p_type == PT_LOAD &&
			    offset - segment.p_offset < segment.p_filesz)
				return binary_find(binary,
						   offset - segment.p_offset + segment.p_vaddr);
	}
	return NULL;
}

static void find_outside_modules(struct snapshot *snapshot, struct namer *namer,
				 struct frame *frame)
{
	if (!namer->has_read_maps)
		read_maps(snapshot, namer);
	const struct frame *found = find_in_second_mapping(namer, frame->offset);
	struct frame mapped = frame_of_perf_map(
		&snapshot->arena, found ? NULL : perf_map_find(&namer->perf_map, frame->offset));

	frame_copy_names(&snapshot->arena, frame, found ? found : &mapped, namer->full_names);
}

/* The library cannot demangle every symbol, so a dump may have some in place of names. */
static void demangle_names(struct snapshot *snapshot, struct frame *frame)
{
	const struct namer *namer = snapshot->frames.namer;

	for (; frame; frame = frame->inlined_into) {
		if (!frame->function || *frame->function != '_' || strpbrk(frame->function, ":(<"))
			continue;
		struct frame named = frame_of_symbol(&snapshot->arena, frame->function, NULL, 0);

		frame->full_function = named.full_function;
		frame->function = namer->full_names ? named.full_function : named.function;
	}
}

static void find_names(struct snapshot *snapshot, struct frame *frame)
{
	demangle_names(snapshot, frame);
	pthread_mutex_lock(&modules_lock);
	if (frame->module)
		find_in_module(snapshot, snapshot->frames.namer, frame);
	else if (!frame->function)
		find_outside_modules(snapshot, snapshot->frames.namer, frame);
	pthread_mutex_unlock(&modules_lock);
}

static const char *keep(struct snapshot *snapshot, const char *text)
{
	return text ? arena_text(&snapshot->arena, text) : NULL;
}

void stacks_name_lazily(struct snapshot *snapshot, const struct name_request *request)
{
	const struct target *target = request->target;

	if (!snapshot->frames.count)
		return;
	struct namer *namer = cli_must(arena_array(&snapshot->arena, 1, sizeof(*namer)));

	*namer = (struct namer){
		.search = request->search,
		.full_names = request->full_names,
		.running_pid = target && target_pid_is_visible(target) ? target_pid(target) :
									 request->running_pid,
		.owner = target ? target_owner(target) : request->owner,
		.outcomes = cli_must(arena_array(&snapshot->arena,
						 snapshot->tables[TABLE_MODULES].count,
						 sizeof(enum outcome))),
	};
	namer->search.root = keep(snapshot, request->search.root);
	namer->search.debug_dir = keep(snapshot, request->search.debug_dir);
	snapshot->frames.namer = namer;
	snapshot->frames.find_names = find_names;
	snapshot->frames.find_called = find_called;
	/* What was decided without names does not hold. A frame is searched for only once. */
	for (size_t i = 0; i < stack_count(snapshot); i++)
		stack_at(snapshot, i)->charged = NULL;
	pthread_mutex_lock(&modules_lock);
	module_cache_refresh();
	pthread_mutex_unlock(&modules_lock);
}

static void name_series(const struct snapshot *snapshot, int64_t stack_id, const char **name)
{
	const struct call_stack *stack =
		stack_id == FIGURE_NULL ? NULL : stack_find(snapshot, stack_id);

	if (stack)
		*name = stack->function;
}

void stacks_name(struct snapshot *snapshot, const struct name_request *request)
{
	struct history_row *epochs = snapshot->tables[TABLE_HISTORY].rows;
	struct trend_row *trends = snapshot->tables[TABLE_TRENDS].rows;

	stacks_name_lazily(snapshot, request);
	for (size_t i = 0; i < stack_count(snapshot); i++)
		stack_charge(snapshot, stack_at(snapshot, i));
	for (size_t i = 0; i < snapshot->tables[TABLE_HISTORY].count; i++)
		name_series(snapshot, epochs[i].stack_id, &epochs[i].name);
	for (size_t i = 0; i < snapshot->tables[TABLE_TRENDS].count; i++)
		name_series(snapshot, trends[i].stack_id, &trends[i].name);
}

void stacks_name_all(struct snapshot *snapshot, const struct name_request *request)
{
	stacks_name(snapshot, request);
	for (size_t i = 0; i < snapshot->frames.count; i++)
		frame_named(snapshot, snapshot->frames.list[i]);
}
