/* Any bytes at all, as a heap profile. What the parser accepts must keep heap.h's promises. */
#include <assert.h>
#include <stdlib.h>

#include "cli/profile/jemalloc_format.h"
#include "fuzzer.h"

static void check_figures(const struct heap *heap)
{
	for (int figure = 0; figure < STACK_FIGURES; figure++) {
		int64_t left = heap->totals[figure];

		for (size_t i = 0; i < heap->stack_count; i++) {
			assert(heap->stacks[i].depth > 0 && heap->stacks[i].figures[figure] >= 0);
			left -= heap->stacks[i].figures[figure];
			assert(left >= 0);
		}
		assert(left == 0);
	}
}

static void check_modules(const struct heap *heap)
{
	for (size_t i = 0; i < heap->module_count; i++) {
		const struct heap_module *module = &heap->modules[i];

		assert(module->path[0] == '/' && module->base <= module->code_start);
		assert(heap_module_at(heap, module->code_start) == module);
		assert(heap_module_at(heap, module->code_end - 1) == module);
		assert(heap_module_at(heap, module->code_end) != module);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *in = fmemopen((void *)data, size, "r");
	struct heap heap = { 0 };

	if (!in)
		abort();
	if (!heap_parse(&heap, in)) {
		check_figures(&heap);
		check_modules(&heap);
	}
	heap_release(&heap);
	fclose(in);
	return 0;
}
