#include "preload/dump/stack_names.h"

#include <string.h>

#include "base/escape.h"
#include "base/os.h"
#include "base/sort.h"
#include "preload/sys/demangle.h"
#include "preload/sys/elf_symbols.h"
#include "report/stack_ranking.h"
#include "report/user_frame.h"

enum { FUNCTION_BYTES = 256 };

/* A frame of a chosen stack. The query comes first, so that a pointer to it leads back here. */
struct frame {
	struct elf_query query;
	const struct module_row *unread_module; /* NULL once its file has been read */
	struct stack_frame_row *row;
};

struct naming {
	struct arena *arena;
	struct frame *frames;
	size_t count;
	struct elf_query **queries; /* has room for every frame */
	struct elf_file *file;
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

static const char *read_function(const struct naming *naming, const struct elf_query *query)
{
	const char *symbol = elf_symbol_name(naming->file, query);
	char plain[FUNCTION_BYTES], valid[FUNCTION_BYTES];
	struct writer out = writer_fixed(plain, sizeof(plain));

	if (!symbol)
		return NULL;
	demangle(&out, symbol);
	out = writer_fixed(valid, sizeof(valid));
	escape_utf8(&out, plain, sizeof(plain));
	const char *copy = arena_text(naming->arena, valid);

	return *copy ? copy : NULL;
}

static bool has_lower_address(const void *a, const void *b)
{
	return ((const struct elf_query *)a)->address < ((const struct elf_query *)b)->address;
}

/* Names all the frames in a module, so that its file is opened only once. */
static void read_module(const struct naming *naming, const struct module_row *module)
{
	struct elf_query **queries = naming->queries;
	const char *path = module->module, *function = NULL;
	size_t count = 0;

	for (size_t i = 0; i < naming->count; i++) {
		if (naming->frames[i].unread_module == module) {
			naming->frames[i].unread_module = NULL;
			queries[count++] = &naming->frames[i].query;
		}
	}
	if (!open_same_build(naming->file, path, module) &&
	    !open_same_build(naming->file, OWN_EXECUTABLE, module))
		return;
	sort_pointers((const void **)queries, count, has_lower_address);
	elf_find_functions(naming->file, queries, count);
	for (size_t i = 0; i < count; i++) {
		if (!i || queries[i]->name != queries[i - 1]->name)
			function = read_function(naming, queries[i]);
		((struct frame *)queries[i])->row->function = function;
	}
	elf_close(naming->file);
}

/* Reads the frame's module only if the answer depends on the function. */
static bool is_users(const struct naming *naming, const struct frame *frame)
{
	if (!user_frame(NULL, frame->row->module, NULL))
		return false;
	if (frame->unread_module)
		read_module(naming, frame->unread_module);
	return user_frame(frame->row->function, NULL, NULL);
}

/* The summary shows the first frame that is the user's, its caller, and the thread's function. */
static void name_stack(const struct naming *naming, struct call_stack *stack,
		       const struct frame *frames)
{
	bool is_of_std_thread = stack->pool && !strcmp(stack->pool, STD_THREAD_POOL);
	size_t found = 0;

	for (size_t i = 0; i < stack->depth && found < 2; i++)
		if (is_users(naming, &frames[i]) && !found++)
			stack->function = frames[i].row->function;
	for (size_t i = stack->depth; is_of_std_thread && i > 0; i--)
		if (is_users(naming, &frames[i - 1]))
			break;
}

static void add_frames(struct naming *naming, const struct table *modules,
		       const struct call_stack *stack, struct stack_frame_row *rows)
{
	for (size_t i = 0; i < stack->depth; i++, naming->count++) {
		const struct code_address *address = &stack->addresses[i];
		const struct module_row *module =
			(uint64_t)address->module < modules->count ?
				(const struct module_row *)modules->rows + address->module :
				NULL;

		rows[naming->count] = (struct stack_frame_row){
			.stack_id = stack->id,
			.depth = (int64_t)i,
			.module = module ? module->module : NULL,
			.build_id = module ? module->build_id : NULL,
			.offset = (int64_t)address->offset,
			.line = FIGURE_NULL,
		};
		naming->frames[naming->count] = (struct frame){
			.query.address = address->offset,
			.unread_module = module && module->module ? module : NULL,
			.row = &rows[naming->count],
		};
	}
}

void stack_names_from_symbols(struct snapshot *snapshot)
{
	struct call_stack *chosen[STACKS_CHOSEN];
	size_t count = stack_ranking_choose_with_mappings(snapshot, chosen), depths = 0;

	for (size_t i = 0; i < count; i++)
		depths += chosen[i]->depth;
	if (!depths)
		return;
	/* On the stack, only the part of it that is used costs a page fault. */
	struct elf_file file;
	struct naming naming = {
		.arena = &snapshot->arena,
		.frames = arena_array(&snapshot->arena, depths, sizeof(struct frame)),
		.queries = arena_array(&snapshot->arena, depths, sizeof(struct elf_query *)),
		.file = &file,
	};
	struct stack_frame_row *rows = arena_array(&snapshot->arena, depths, sizeof(*rows));

	if (!naming.frames || !naming.queries || !rows)
		return;
	for (size_t i = 0; i < count; i++)
		add_frames(&naming, &snapshot->tables[TABLE_MODULES], chosen[i], rows);
	snapshot->tables[TABLE_STACK_FRAMES] = (struct table){ rows, depths };
	for (size_t i = 0, first = 0; i < count; first += chosen[i++]->depth)
		name_stack(&naming, chosen[i], naming.frames + first);
}
