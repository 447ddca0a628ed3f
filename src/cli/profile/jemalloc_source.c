#include "cli/profile/jemalloc_source.h"

#include <errno.h>
#include <string.h>

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/profile/mapped_file.h"

struct reader {
	struct named_profile *profile;
	struct binary_search search;
	struct heap heap;
	struct timespec written;
	uint64_t *addresses; /* rising and distinct */
	struct site **sites; /* one for each address */
	size_t address_count;
};

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool is_allocator_module(const struct heap_module *module)
{
	const char *name = module ? basename(module->path) : "";

	return has_prefix(name, "libjemalloc") || has_prefix(name, "libheapledger.so");
}

/* The outermost frame always stays, so that every byte has a place. */
static size_t allocator_depth(const struct heap *heap, const struct heap_stack *stack)
{
	size_t depth = 0;

	while (depth + 1 < stack->depth &&
	       is_allocator_module(heap_module_at(heap, stack->addresses[depth])))
		depth++;
	return depth;
}

static int compare_addresses(const void *left, const void *right)
{
	return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void list_addresses(struct reader *reader)
{
	const struct heap *heap = &reader->heap;
	uint64_t *addresses = array_grow(NULL, 0, sizeof(*addresses));
	size_t count = 0, distinct = 0;

	for (size_t i = 0; i < heap->stack_count; i++) {
		const struct heap_stack *stack = &heap->stacks[i];

		for (size_t at = allocator_depth(heap, stack); at < stack->depth; at++) {
			addresses = array_grow(addresses, count, sizeof(*addresses));
			addresses[count++] = stack->addresses[at];
		}
	}
	array_sort(addresses, count, sizeof(*addresses), compare_addresses);
	for (size_t i = 0; i < count; i++)
		if (!distinct || addresses[i] != addresses[distinct - 1])
			addresses[distinct++] = addresses[i];
	reader->addresses = addresses;
	reader->address_count = distinct;
	reader->sites = cli_must(calloc(distinct + 1, sizeof(void *)));
}

/* Names the addresses from `index` on that share its module, and returns the index after them. */
static size_t name_module(struct reader *reader, size_t index)
{
	const struct heap *heap = &reader->heap;
	const struct heap_module *module = heap_module_at(heap, reader->addresses[index]);
	const struct mapping *mapping = NULL;
	struct binary *binary = NULL;
	uint64_t bias = 0;

	if (module)
		mapping = named_add_mapping(reader->profile,
					    (struct mapping){ .path = module->path,
							      .base = module->base,
							      .code_start = module->code_start,
							      .code_end = module->code_end,
							      .code_offset = module->code_offset });
	if (module && !heap->is_from_macos)
		binary = mapped_file_open(heap, module, &reader->search, reader->written, &bias);
	for (; index < reader->address_count &&
	       heap_module_at(heap, reader->addresses[index]) == module;
	     index++) {
		uint64_t address = reader->addresses[index];

		reader->sites[index] = named_add_site(reader->profile, mapping, address,
						      binary ? binary_find(binary, address - bias) :
							       source_frames_unknown);
	}
	binary_close(binary);
	return index;
}

static const char *symbol_at(const struct site *site)
{
	return site->frames[site->frame_count - 1].function->symbol;
}

/* jemalloc's own prefixes, its entry points, and operator new with its helper. */
static bool is_allocator_symbol(const char *symbol)
{
	static const char *const prefixes[] = { "je_", "_rjem_", "_Znw", "_Zna",
						"_Z13fallback_impl" };
	static const char *const names[] = { "malloc",	       "calloc",	"realloc",
					     "posix_memalign", "aligned_alloc", "memalign",
					     "valloc",	       "mallocx",	"rallocx",
					     "do_rallocx" };

	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (has_prefix(symbol, prefixes[i]))
			return true;
	for (size_t i = 0; i < ARRAY_LENGTH(names); i++)
		if (!strcmp(symbol, names[i]))
			return true;
	return false;
}

/* A jemalloc that is linked into the program has no module of its own, so names must tell. */
static void drop_built_in_allocator(struct named_stack *stack)
{
	size_t dropped = 0;

	if (!strstr(symbol_at(stack->sites[0]), "prof_backtrace"))
		return;
	for (size_t at = 0; at + 1 < stack->depth; at++)
		if (is_allocator_symbol(symbol_at(stack->sites[at])))
			dropped = at + 1;
	stack->sites += dropped;
	stack->depth -= dropped;
}

static struct site *site_at(const struct reader *reader, uint64_t address)
{
	const uint64_t *found = bsearch(&address, reader->addresses, reader->address_count,
					sizeof(address), compare_addresses);

	return reader->sites[found - reader->addresses];
}

static void add_stack(struct reader *reader, const struct heap_stack *raw)
{
	struct site **sites = cli_must(calloc(raw->depth, sizeof(void *)));
	struct named_stack stack = { .sites = sites };

	for (size_t at = allocator_depth(&reader->heap, raw); at < raw->depth; at++)
		sites[stack.depth++] = site_at(reader, raw->addresses[at]);
	memcpy(stack.figures, raw->figures, sizeof(stack.figures));
	drop_built_in_allocator(&stack);
	named_add_stack(reader->profile, stack);
	free(sites);
}

static bool parse_file(struct reader *reader, const char *path)
{
	FILE *in = fopen(path, "re");
	struct stat file;

	if (!in || fstat(fileno(in), &file) != 0) {
		cli_fail("cannot open %s: %s", path, strerror(errno));
		if (in)
			fclose(in);
		return false;
	}
	const char *fault = heap_parse(&reader->heap, in);
	bool accumulates = reader->heap.totals[ALLOCATED_BYTES];

	fclose(in);
	reader->written = file.st_mtim;
	named_set_origin(reader->profile,
			 (struct origin){
				 .description = path,
				 .taken_ns = S_ISREG(file.st_mode) ?
						     file.st_mtim.tv_sec * NS_PER_SECOND +
							     file.st_mtim.tv_nsec :
						     0,
				 .period_bytes = (int64_t)reader->heap.period_bytes,
				 .has = { true, true, accumulates, accumulates, false },
			 });
	if (fault)
		cli_fail("%s:%zu: not a whole jemalloc heap profile: %s; "
			 "'heapledger profile PID flush' writes one",
			 path, reader->heap.line, fault);
	else if (!reader->heap.has_map)
		cli_warn(
			"%s lists no mapped files, so nothing has a name: either the program could "
			"not read /proc, or the file is cut short and its totals are too low",
			path);
	else if (reader->heap.is_from_macos)
		cli_warn("%s was written on macOS, whose binaries heapledger cannot read: the "
			 "figures are right, but functions are shown as offsets",
			 path);
	return !fault;
}

bool jemalloc_source_add(struct named_profile *profile, const struct profile_place *place)
{
	struct reader reader = { .profile = profile, .search = profile->naming.search };
	bool parsed = parse_file(&reader, place->path);

	if (!reader.search.root && *place->root)
		reader.search.root = place->root;
	if (parsed) {
		list_addresses(&reader);
		for (size_t i = 0; i < reader.address_count;)
			i = name_module(&reader, i);
		for (size_t i = 0; i < reader.heap.stack_count; i++)
			add_stack(&reader, &reader.heap.stacks[i]);
	}
	free(reader.addresses);
	free(reader.sites);
	heap_release(&reader.heap);
	return parsed;
}
