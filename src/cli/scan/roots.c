/* Names what a word outside the heap belongs to: a variable, a thread's function, or a mapping. */
#include <string.h>

#include "base/writer.h"
#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "report/charge.h"
#include "report/user_frame.h"

/* Without symbols, pointers to alike blocks that lie this close are taken for one variable. */
enum { NEIGHBOUR_BYTES = 256 };

/* libc's record of a thread follows the thread pointer on x86-64, and precedes it on AArch64. */
#ifdef __x86_64__
enum { THREAD_RECORD_BYTES = 2368, THREAD_RECORD_BEFORE_BYTES = 0 };
#else
enum { THREAD_RECORD_BYTES = 1872, THREAD_RECORD_BEFORE_BYTES = 1856 };
#endif

/* The second word of a key in heap->root_numbers. Those of shared roots are above these. */
enum root_key { KEY_VARIABLE, KEY_WHOLE_VARIABLE, KEY_FRAME, KEY_MAPPING, KEY_NAME, KEY_SHARED };

static uint32_t add_root(struct heap *heap, struct root root)
{
	if (!root.variable)
		root.variable = heap->root_count;
	heap->roots = array_grow(heap->roots, heap->root_count, sizeof(root));
	heap->roots[heap->root_count] = root;
	return heap->root_count++;
}

uint32_t roots_named(struct heap *heap, enum holder_kind kind, const char *name)
{
	for (uint64_t key = numbering_hash(name);; key++) {
		uint32_t *number = numbering_find(&heap->root_numbers, key, KEY_NAME);

		if (!*number)
			*number = add_root(
				heap, (struct root){ kind, .name = arena_text(
								   &heap->snapshot->arena, name) });
		if (heap->roots[*number].kind == kind && !strcmp(heap->roots[*number].name, name))
			return *number;
	}
}

PRINTF_LIKE(3)
static uint32_t root_printed(struct heap *heap, enum holder_kind kind, const char *format, ...)
{
	char name[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(name, sizeof(name), format, arguments);
	va_end(arguments);
	return roots_named(heap, kind, name);
}

static struct variables *variables_of(struct heap *heap, struct loaded_module *module)
{
	struct binary *binary =
		heap->request->skips_symbols ? NULL : image_binary(&heap->image, module);

	if (binary && !module->variables)
		module->variables =
			variables_index(binary_module(binary), !module_is_library(&module->row));
	return module->variables;
}

/* `base` is where the module's variables are counted from: its bias, or a thread's TLS. */
static bool find_variable(struct heap *heap, struct loaded_module *module, enum holder_kind kind,
			  uint64_t base, uint64_t address)
{
	struct variables *variables = variables_of(heap, module);
	struct arena *arena = &heap->snapshot->arena;
	struct variable found;

	if (!variables || !variables_find(variables, address - base, kind == HOLDER_THREAD_LOCAL,
					  &heap->image.arena, &found))
		return false;
	/* All threads' copies of a variable are one root. */
	uint64_t origin = kind == HOLDER_GLOBAL ? base : module->extent.start | UINT64_C(1) << 63;
	uint32_t *number = numbering_find(&heap->root_numbers, origin + found.start, KEY_VARIABLE);
	uint32_t *whole =
		numbering_find(&heap->root_numbers, origin + found.whole_start, KEY_WHOLE_VARIABLE);

	if (!*number)
		*number = add_root(heap,
				   (struct root){ kind, arena_text(arena, found.name),
						  found.file ? arena_text(arena, found.file) : NULL,
						  arena_text(arena, module->row.module), found.line,
						  .type = found.type, .variable = *whole });
	*whole = heap->roots[*number].variable;
	heap->recent = (struct recent_root){
		{ address, base + found.end }, base + found.start, *number, 0
	};
	return true;
}

static void find_unnamed_global(struct heap *heap, const struct loaded_module *module,
				uint64_t address, uint32_t target, struct recent_root previous)
{
	const char *file = basename(module->row.module);
	uint32_t root = previous.root, shape = heap->blocks[target].shape;

	if (heap->request->skips_symbols)
		root = roots_named(heap, HOLDER_GLOBAL, file);
	else if (previous.shape != shape || address - previous.extent.start > NEIGHBOUR_BYTES)
		root = root_printed(heap, HOLDER_GLOBAL, "%s+0x%lx", file, address - module->bias);
	if (!heap->roots[root].module)
		heap->roots[root].module = arena_text(&heap->snapshot->arena, module->row.module);
	heap->recent = (struct recent_root){ { address, address }, address, root, shape };
}

/* The innermost function at the address that is the application's own, or NULL. */
static const char *own_function_at(struct heap *heap, uint64_t pc, char buffer[FRAME_ADDRESS_BYTES])
{
	struct loaded_module *module = image_module_at(&heap->image, pc);

	if (!module || module == heap->library || module_is_library(&module->row))
		return NULL;
	struct binary *binary = image_binary(&heap->image, module);
	const struct frame unnamed = { 0 };

	for (const struct frame *at = binary ? binary_find(binary, pc - module->bias) : &unnamed;
	     at; at = at->inlined_into) {
		struct frame frame = *at;

		frame.module = &module->row;
		frame.offset = pc - module->bias;
		if (frame_role_of(&frame) < ROLE_LIBRARY)
			return frame_function(&frame, buffer);
	}
	return NULL;
}

/* The threads of a pool do the same work, so they are one root. */
static const char *thread_name(const struct heap *heap, const struct copied_thread *thread)
{
	const struct summary_row *rows = heap->snapshot->tables[TABLE_THREAD].rows;

	for (size_t i = 0; i < heap->snapshot->tables[TABLE_THREAD].count; i++)
		if (rows[i].thread_os_id == thread->inner_tid)
			return rows[i].pool;
	return "?";
}

uint32_t roots_of_frame(struct heap *heap, const struct unwound_thread *thread, size_t frame)
{
	uint32_t *number =
		numbering_find(&heap->root_numbers, (uintptr_t)&thread->frames[frame], KEY_FRAME);
	char buffer[FRAME_ADDRESS_BYTES];
	const char *function = NULL;

	if (*number)
		return *number;
	for (; frame < thread->frame_count && !function && !heap->request->skips_symbols; frame++)
		function = own_function_at(heap, thread->frames[frame].pc, buffer);
	*number = root_printed(heap, HOLDER_STACK, "%s%sthread %s", function ? function : "",
			       function ? " in " : "", thread_name(heap, thread->copied));
	return *number;
}

static bool find_in_thread(struct heap *heap, const struct unwound_thread *thread, uint64_t address)
{
	uint64_t end = address, pointer = thread->copied->thread_pointer;
	uint32_t root = 0;

	for (size_t i = 0; i < heap->image.module_count; i++) {
		struct loaded_module *module = &heap->image.modules[i];
		struct extent tls = image_tls_of(&heap->image, thread->copied, module);

		if (!extent_has(tls, address))
			continue;
		if (find_variable(heap, module, HOLDER_THREAD_LOCAL, tls.start, address))
			return true;
		root = root_printed(heap, HOLDER_THREAD_LOCAL, "(the TLS of %s)",
				    basename(module->row.module));
		heap->roots[root].module = arena_text(&heap->snapshot->arena, module->row.module);
	}
	/* That record has the values of pthread_setspecific, and the TLS of modules loaded later.
	 */
	if (!root && address - pointer + THREAD_RECORD_BEFORE_BYTES < THREAD_RECORD_BYTES)
		root = roots_named(heap, HOLDER_THREAD_LOCAL, "(libc's record of a thread)");
	if (!root && extent_has(thread->stack, address)) {
		size_t frame = 0;

		while (frame + 1 < thread->frame_count &&
		       thread->frames[frame + 1].stack_pointer <= address)
			frame++;
		root = roots_of_frame(heap, thread, frame);
		if (frame + 1 < thread->frame_count)
			end = thread->frames[frame + 1].stack_pointer;
	}
	heap->recent = (struct recent_root){ { address, end }, address, root, 0 };
	return root;
}

static uint32_t mapping_of_program(struct heap *heap, int64_t stack_id)
{
	uint32_t *number = numbering_find(&heap->root_numbers, stack_id, KEY_MAPPING);
	struct call_stack *stack = stack_find(heap->snapshot, stack_id);

	if (*number)
		return *number;
	if (!stack || !stack_id || heap->request->skips_symbols)
		return *number = roots_named(heap, HOLDER_MAPPING, "(the program's mappings)");
	stack_charge(heap->snapshot, stack);
	/* An arena serves every line, so the one that happened to map it says nothing. */
	if (stack_table(heap->snapshot, stack) == TABLE_MAPPINGS &&
	    mapping_is_python_arena((const void *)stack))
		return *number = roots_named(heap, HOLDER_MAPPING, "Python's objects");
	*number = root_printed(heap, HOLDER_MAPPING, "memory mapped by %s", stack->function);
	heap->roots[*number].stack_id = stack_id;
	heap->roots[*number].file = stack->file;
	heap->roots[*number].line = stack->file ? (int)stack->line : 0;
	return *number;
}

/* Its thread has ended, or runs on a fiber. */
static uint32_t stack_of_other_thread(struct heap *heap, const struct claim *stack)
{
	for (const struct copied_thread *thread = heap->image.copy.threads;
	     thread < heap->image.copy.threads + heap->image.copy.thread_count; thread++)
		if (extent_has((struct extent){ stack->start, stack->end }, thread->thread_pointer))
			return root_printed(heap, HOLDER_STACK, "thread %s",
					    thread_name(heap, thread));
	return roots_named(heap, HOLDER_STACK, "(a stack that no thread runs on)");
}

static void find_mapping(struct heap *heap, uint64_t address)
{
	const struct region *region = regions_find(&heap->image.copy.regions, address);
	uint64_t end = region->end;
	const struct claim *claim = claims_find(&heap->claims, address, &end);
	uint32_t root;

	if (claim && claim->owner == OWNER_PROGRAM) {
		root = mapping_of_program(heap, claim->stack_id);
	} else if (claim && claim->owner == OWNER_THREAD) {
		root = stack_of_other_thread(heap, claim);
	} else {
		root = roots_named(heap, HOLDER_MAPPING,
				   region->name[0] ? region->name : "(anonymous memory)");
	}
	/* Other memory may have a thread's TLS in it. */
	heap->recent =
		(struct recent_root){ { address,
					claim && claim->owner == OWNER_PROGRAM ? end : address },
				      address,
				      root,
				      0 };
}

static void find_root(struct heap *heap, uint64_t address, uint32_t target)
{
	struct loaded_module *module = image_module_at(&heap->image, address);

	if (module) {
		if (!find_variable(heap, module, HOLDER_GLOBAL, module->bias, address))
			find_unnamed_global(heap, module, address, target, heap->recent);
		return;
	}
	const struct region *region = regions_find(&heap->image.copy.regions, address);
	struct extent around = { region->start, region->end };

	for (size_t i = 0; i < heap->image.copy.thread_count; i++) {
		const struct unwound_thread *thread = &heap->image.threads[i];

		if ((extent_has(around, thread->copied->thread_pointer) ||
		     extent_has(thread->stack, address)) &&
		    find_in_thread(heap, thread, address))
			return;
	}
	find_mapping(heap, address);
}

uint32_t roots_at(struct heap *heap, uint64_t address, uint32_t target, uint64_t *offset)
{
	if (!extent_has(heap->recent.extent, address))
		find_root(heap, address, target);
	*offset = address - heap->recent.origin;
	return heap->recent.root;
}

/* The lowest numbers stay, so that the result does not depend on the order. */
static void add_sharer(struct root *shared, uint32_t root)
{
	for (size_t i = 0; i < ARRAY_LENGTH(shared->sharers) && root; i++) {
		uint32_t there = shared->sharers[i];

		if (there == root)
			return;
		if (there && there < root)
			continue;
		shared->sharers[i] = root;
		root = there;
	}
	shared->has_more_sharers |= root != 0;
}

uint32_t roots_share(struct heap *heap, uint32_t one, uint32_t other)
{
	struct root shared = { .kind = HOLDER_SHARED };

	if (heap->roots[one].variable == heap->roots[other].variable)
		return one;
	for (int side = 0; side < 2; side++) {
		uint32_t number = side ? other : one;
		const struct root *root = &heap->roots[number];

		shared.has_more_sharers |= root->has_more_sharers;
		for (size_t i = 0; i < ARRAY_LENGTH(root->sharers); i++)
			add_sharer(&shared,
				   root->kind == HOLDER_SHARED ? root->sharers[i] : number);
	}
	uint32_t *number = numbering_find(
		&heap->root_numbers, (uint64_t)shared.sharers[0] << 32 | shared.sharers[1],
		(uint64_t)shared.sharers[2] << 32 | (KEY_SHARED + shared.has_more_sharers));

	if (!*number)
		*number = add_root(heap, shared);
	return *number;
}
