#include "cli/scan/at_exit.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/scan/heap.h"
#include "report/stacks.h"
#include "report/tables.h"
#include "report/user_frame.h"

/* These functions of libc allocate for their caller. Those of the second list also fill caches. */
#define PURE_RESULTS \
	"strdup strndup asprintf realpath fopen fdopen popen tmpfile fmemopen memstream opendir "
#define OTHER_RESULTS \
	"getline getdelim cwd scandir glob addrinfo ifaddrs newlocale iconv_open regcomp tsearch "

/* The variables of a C++ library that is linked into the program, or that it has copies of. */
static const char cxx_variables[] = "std:: __gnu_ emergency_pool ";

static bool contains_any(const char *name, const char *words)
{
	for (const char *end; name && (end = strchr(words, ' ')); words = end + 1)
		if (memmem(name, strlen(name), words, end - words))
			return true;
	return false;
}

static bool is_loaders(const struct call_stack *stack)
{
	return stack && stack->depth && module_is(stack->frames[0]->module, "ld-linux ");
}

/* The number of frames in the runtimes' modules before the first one outside them. */
static size_t runtime_depth(const struct call_stack *stack)
{
	size_t depth = 0;

	while (depth < stack->depth && module_is_library(stack->frames[depth]->module))
		depth++;
	return depth;
}

/* The caller's code tells which function it called, even if libc has no symbols. */
static bool is_result_of(struct snapshot *snapshot, const struct call_stack *stack,
			 const char *functions)
{
	size_t depth = runtime_depth(stack);

	if (!depth || depth == stack->depth)
		return false;
	const struct frame *inner = stack->frames[depth - 1], *called = NULL;

	if (stack->frames[depth]->module)
		called =
			snapshot->frames.find_called(snapshot, stack->frames[depth], inner->module);
	return module_is(inner->module, "libc.so ") &&
	       contains_any((called ? called : frame_named(snapshot, inner))->function, functions);
}

static bool is_for_runtime(struct snapshot *snapshot, const struct call_stack *stack)
{
	size_t depth = runtime_depth(stack);

	/* Go hands a block to each new thread, which its exit does not wait for. */
	if (!depth)
		return stack->depth &&
		       contains_any(frame_named(snapshot, stack->frames[0])->function,
				    "x_cgo_thread_start ");
	return depth == stack->depth ||
	       (module_is(stack->frames[depth - 1]->module, "libc.so ld-linux ") &&
		!is_result_of(snapshot, stack, PURE_RESULTS OTHER_RESULTS));
}

static bool is_suppressed(const struct suppressions *suppressions, struct snapshot *snapshot,
			  const struct call_stack *stack)
{
	return suppressions->count && suppressions_excuse(suppressions, snapshot, stack);
}

struct left_over left_without_scan(struct snapshot *snapshot,
				   const struct suppressions *suppressions)
{
	struct left_over left = { .bytes = snapshot_global(snapshot)->current_bytes };

	if (is_suppressed(suppressions, snapshot, NULL))
		return (struct left_over){ .suppressed_bytes = left.bytes };
	stacks_name_lazily(snapshot, &(struct name_request){ 0 });
	for (size_t i = 0; i < snapshot->tables[TABLE_STACKS].count; i++) {
		const struct stack_row *row = table_row(snapshot, TABLE_STACKS, i);
		const struct call_stack *stack = &row->stack;

		/* An estimate could take away more than the stack holds. */
		if (row->current_bytes <= 0 || row->current_bytes_error > 0)
			continue;
		if (is_for_runtime(snapshot, stack))
			left.held_bytes += row->current_bytes;
		else if (is_suppressed(suppressions, snapshot, stack))
			left.suppressed_bytes += row->current_bytes;
	}
	left.bytes -= left.held_bytes + left.suppressed_bytes;
	return left;
}

/* What has been decided about the blocks of one stack. */
struct stack_facts {
	const struct call_stack *stack;
	bool is_judged, is_suppressed;
	bool is_sorted, may_be_runtimes;
	struct left_blocks lost, live;
};

struct sorting {
	struct heap *heap;
	struct exit_scan *scan;
	struct suppressions suppressions; /* the user's, and the program's own */
	bool has_asked_program;
	struct stack_facts *facts;
	size_t fact_count;
	struct numbering fact_numbers;
	uint32_t *block_facts; /* by block: an index of `facts`, or INHERITED */
};

enum { INHERITED = UINT32_MAX };

static uint32_t facts_of(struct sorting *sorting, int64_t stack_id)
{
	struct snapshot *snapshot = sorting->heap->snapshot;
	uint32_t *number = numbering_find(&sorting->fact_numbers, stack_id, 0);

	if (!*number) {
		const struct call_stack *stack = stack_find(snapshot, stack_id);

		if (!stack)
			stack = cli_must(arena_array(&snapshot->arena, 1, sizeof(*stack)));
		array_add(sorting->facts, sorting->fact_count,
			  (struct stack_facts){ stack, .lost = { stack, .is_indirect = true },
						.live = { .stack = stack } });
		*number = sorting->fact_count;
	}
	return *number - 1;
}

static uint64_t find_function(struct image *image, const char *name)
{
	for (size_t i = 0; i < image->module_count; i++) {
		struct loaded_module *module = &image->modules[i];
		struct binary *binary =
			module_is_library(&module->row) ? NULL : image_binary(image, module);
		GElf_Sym symbol;

		if (binary &&
		    (elf_find_symbol(binary_elf(binary), SHT_SYMTAB, name, &symbol) ||
		     elf_find_symbol(binary_elf(binary), SHT_DYNSYM, name, &symbol)) &&
		    symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			return module->bias + symbol.st_value;
	}
	return 0;
}

/* A program exports this function only if it was linked with a sanitizer. */
static void add_default_suppressions(struct sorting *sorting)
{
	enum { MAX_TEXT_BYTES = 1 << 20 };
	const struct exit_scan *scan = sorting->scan;
	uint64_t function = find_function(&sorting->heap->image, "__lsan_default_suppressions");
	uint64_t address = function ? scan->run_function(scan->context, function) : 0;
	char *text = address ? cli_must(calloc(1, MAX_TEXT_BYTES + 1)) : NULL;

	if (text)
		image_read_process(&sorting->heap->image, address, text, MAX_TEXT_BYTES);
	suppressions_add(&sorting->suppressions, sorting->scan->suppressions, text);
	sorting->has_asked_program = true;
	free(text);
}

static bool judge(struct sorting *sorting, struct stack_facts *facts)
{
	if (!sorting->has_asked_program)
		add_default_suppressions(sorting);
	if (!facts->is_judged)
		facts->is_suppressed = is_suppressed(&sorting->suppressions,
						     sorting->heap->snapshot, facts->stack);
	facts->is_judged = true;
	return facts->is_suppressed;
}

static void add_block(struct left_over *left, struct left_blocks *blocks, int64_t bytes)
{
	left->bytes += bytes;
	blocks->bytes += bytes;
	blocks->count++;
}

/* The loader's blocks may be held only by the stack of a thread that has ended. */
static void sort_lost(struct sorting *sorting)
{
	struct heap *heap = sorting->heap;
	struct left_over *lost = &sorting->scan->lost;

	for (uint32_t block = 0; block < heap->block_count; block++) {
		uint32_t index = sorting->block_facts[block];

		if (index != INHERITED && heap_is_lost(heap, block) &&
		    (is_loaders(sorting->facts[index].stack) ||
		     judge(sorting, &sorting->facts[index])))
			lost_suppress_from(heap, block);
	}
	lost_find_kinds(heap);
	for (uint32_t block = 0; block < heap->block_count; block++) {
		if (sorting->block_facts[block] == INHERITED)
			continue;
		struct stack_facts *facts = &sorting->facts[sorting->block_facts[block]];
		int64_t bytes = heap_amount_of(heap, block)[BYTES];

		if (heap_is_lost(heap, block)) {
			add_block(lost, &facts->lost, bytes);
			facts->lost.is_indirect &= lost_kind_of(heap, block) == LEAK_INDIRECT;
		} else if (heap->owners[block] == SUPPRESSED && !is_loaders(facts->stack)) {
			lost->suppressed_bytes += bytes;
		} else {
			lost->held_bytes += bytes;
		}
	}
}

/* libc also points to blocks that are the program's, such as its streams and its threads' values.
 */
static bool may_be_runtimes(struct sorting *sorting, uint32_t block)
{
	struct snapshot *snapshot = sorting->heap->snapshot;

	if (sorting->block_facts[block] == INHERITED)
		return true;
	struct stack_facts *facts = &sorting->facts[sorting->block_facts[block]];
	const struct call_stack *stack = facts->stack;

	if (!facts->is_sorted && runtime_depth(stack)) {
		facts->may_be_runtimes = !is_result_of(snapshot, stack, PURE_RESULTS);
	} else if (!facts->is_sorted && stack->depth) {
		const struct frame *frame = frame_named(snapshot, stack->frames[0]);

		while (frame->inlined_into)
			frame = frame->inlined_into;
		facts->may_be_runtimes = frame_role(snapshot, frame) >= ROLE_LIBRARY ||
					 contains_any(frame->function, "eh_alloc ");
	}
	facts->is_sorted = true;
	return facts->may_be_runtimes;
}

/* A thread-local root without a module is libc's record of a thread. */
static bool is_runtime_root(const struct root *root)
{
	if (!root->module)
		return root->kind == HOLDER_THREAD_LOCAL;
	return module_is_library(&(struct module_row){ .module = root->module }) ||
	       contains_any(root->name, cxx_variables);
}

/* By block: whether a runtime allocated it, and reaches it from its own variables. */
static bool *find_runtimes_blocks(struct sorting *sorting)
{
	const struct heap *heap = sorting->heap;
	bool *is_held = cli_must(calloc(heap->block_count + 1, sizeof(bool)));
	uint32_t *pile =
		cli_must(calloc(heap->root_link_count + heap->link_count + 1, sizeof(uint32_t)));
	size_t count = 0;

	for (size_t i = 0; i < heap->root_link_count; i++)
		if (is_runtime_root(&heap->roots[heap->root_links[i].root]))
			pile[count++] = heap->root_links[i].target;
	while (count) {
		uint32_t block = pile[--count];

		if (is_held[block] || !may_be_runtimes(sorting, block))
			continue;
		is_held[block] = true;
		each_link(heap, block, link)
			pile[count++] = heap->targets[link];
	}
	free(pile);
	return is_held;
}

static void sort_live(struct sorting *sorting)
{
	struct left_over *live = &sorting->scan->live;
	bool *is_runtimes = find_runtimes_blocks(sorting);

	for (uint32_t block = 0; block < sorting->heap->block_count; block++) {
		if (sorting->block_facts[block] == INHERITED)
			continue;
		struct stack_facts *facts = &sorting->facts[sorting->block_facts[block]];
		int64_t bytes = heap_amount_of(sorting->heap, block)[BYTES];

		if (is_runtimes[block] || is_loaders(facts->stack))
			live->held_bytes += bytes;
		else if (judge(sorting, facts))
			live->suppressed_bytes += bytes;
		else
			add_block(live, &facts->live, bytes);
	}
	free(is_runtimes);
}

static void list_stacks(struct sorting *sorting, struct left_over *left, bool of_lost)
{
	left->list = cli_must(arena_array(&sorting->heap->snapshot->arena, sorting->fact_count + 1,
					  sizeof(*left->list)));
	for (const struct stack_facts *facts = sorting->facts;
	     facts < sorting->facts + sorting->fact_count; facts++) {
		left->list[left->count] = of_lost ? facts->lost : facts->live;
		left->count += left->list[left->count].bytes > 0;
	}
}

void exit_sort_blocks(struct heap *heap, struct exit_scan *scan)
{
	struct sorting sorting = {
		heap, scan, .block_facts = cli_must(calloc(heap->block_count + 1, sizeof(uint32_t)))
	};

	/* A block without a sample has the first facts, which are those of "(other)". */
	facts_of(&sorting, 0);
	for (const struct sampled_block *sample = heap->samples;
	     sample < heap->samples + heap->sample_count; sample++)
		sorting.block_facts[sample->block] =
			sample->is_inherited ? INHERITED : facts_of(&sorting, sample->stack_id);
	sort_lost(&sorting);
	if (scan->wants_live)
		sort_live(&sorting);
	list_stacks(&sorting, &scan->lost, true);
	list_stacks(&sorting, &scan->live, false);
	scan->had_suppressions = sorting.suppressions.count;
	suppressions_release(&sorting.suppressions);
	numbering_release(&sorting.fact_numbers);
	free(sorting.facts);
	free(sorting.block_facts);
}
