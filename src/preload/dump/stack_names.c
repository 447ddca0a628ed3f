#include "preload/dump/stack_names.h"

#include <string.h>

#include "base/escape.h"
#include "base/os.h"
#include "base/sort.h"
#include "preload/sys/demangle.h"
#include "preload/sys/elf_symbols.h"

enum { FUNCTION_BYTES = 256 };

/* The query comes first, so that a pointer to it leads back here. */
struct frame_query {
	struct elf_query query;
	struct frame *frame;
};

static bool open_same_build(struct elf_file *file, const char *path,
			    const struct module_row *module)
{
	const struct timespec *changed = &file->status.st_mtim;

	if (!elf_open(file, path))
		return false;
	if (module->build_id ? elf_has_build_id(file, module->build_id) :
			       file->status.st_size == module->file_bytes &&
				       changed->tv_sec == module->file_mtime_ns / NS_PER_SECOND &&
				       changed->tv_nsec == module->file_mtime_ns % NS_PER_SECOND)
		return true;
	elf_close(file);
	return false;
}

static const char *read_function(struct elf_file *file, const struct elf_query *query,
				 struct arena *arena)
{
	const char *symbol = elf_symbol_name(file, query);
	char plain[FUNCTION_BYTES], valid[FUNCTION_BYTES];
	struct writer out = writer_fixed(plain, sizeof(plain));

	if (!symbol)
		return NULL;
	demangle(&out, symbol);
	out = writer_fixed(valid, sizeof(valid));
	escape_utf8(&out, plain, sizeof(plain));
	const char *copy = arena_text(arena, valid);

	return *copy ? copy : NULL;
}

static bool has_lower_address(const void *a, const void *b)
{
	return ((const struct elf_query *)a)->address < ((const struct elf_query *)b)->address;
}

/* Names all the frames in the module, so that its file is read only once. */
static void name_module(struct snapshot *snapshot, struct frame *wanted)
{
	const struct frame_set *set = &snapshot->frames;
	const struct module_row *module = wanted->module;
	const char *function = NULL;
	size_t count = 0;
	/* On the stack, only the part of it that is used costs a page fault. */
	struct elf_file file;

	if (!module || !module->module)
		return;
	for (size_t i = 0; i < set->count; i++)
		count += set->list[i]->module == module;
	struct frame_query *list = arena_array(&snapshot->arena, count, sizeof(*list));
	struct elf_query **queries = arena_array(&snapshot->arena, count, sizeof(void *));

	for (size_t i = 0, at = 0; list && queries && i < set->count; i++) {
		struct frame *frame = set->list[i];

		if (frame->module != module)
			continue;
		frame->is_searched = true;
		frame->role = ROLE_UNDECIDED;
		list[at] = (struct frame_query){ { .address = frame->offset }, frame };
		queries[at] = &list[at].query;
		at++;
	}
	if (!list || !queries ||
	    (!open_same_build(&file, module->module, module) &&
	     !open_same_build(&file, OWN_EXECUTABLE, module)))
		return;
	sort_pointers((const void **)queries, count, has_lower_address);
	elf_find_functions(&file, queries, count);
	for (size_t i = 0; i < count; i++) {
		if (!i || queries[i]->name != queries[i - 1]->name)
			function = read_function(&file, queries[i], &snapshot->arena);
		((struct frame_query *)queries[i])->frame->function = function;
	}
	elf_close(&file);
}

void stack_names_from_symbols(struct snapshot *snapshot)
{
	snapshot->frames.find_names = name_module;
}
