#include "cli/profile/named.h"

#include <errno.h>
#include <search.h>
#include <string.h>
#include <sys/stat.h>

#include "base/escape.h"
#include "cli/common/array.h"
#include "cli/symbols/debug_info.h"

enum { LONGEST_NAME_BYTES = 4096 };

struct namer {
	struct named_profile *profile;
	const struct naming *naming;
	void *known; /* a tree of the functions so far */
};

static void *allocate(struct named_profile *profile, size_t count, size_t item_bytes)
{
	return cli_must(arena_array(&profile->arena, count ? count : 1, item_bytes));
}

static const char *keep_text(struct named_profile *profile, const char *text)
{
	char shown[4 * LONGEST_NAME_BYTES];
	struct writer out = writer_fixed(shown, sizeof(shown));

	if (escape_width(text) > LONGEST_NAME_BYTES)
		escape_column(&out, text, LONGEST_NAME_BYTES);
	else
		escape_terminal(&out, text);
	return memcpy(allocate(profile, out.length + 1, 1), shown, out.length);
}

static bool has_prefix(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool is_allocator_module(const struct heap_module *module)
{
	const char *name = module ? basename(module->path) : "";

	return has_prefix(name, "libjemalloc") || has_prefix(name, "libheapledger.so");
}

static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	if (!order)
		order = strcmp(a->module, b->module);
	return order ? order : strcmp(a->file, b->file);
}

static const char *name_of(struct namer *namer, const struct site *site, struct source_place place)
{
	char name[2 * LONGEST_NAME_BYTES];
	struct writer out = writer_fixed(name, sizeof(name));

	if (place.symbol) {
		char *readable = symbols_readable_name(place.symbol);

		writer_text(&out, readable);
		free(readable);
	} else if (site->module) {
		writer_format(&out, "%s+0x%lx", basename(site->module->path),
			      site->address - site->module->base);
	} else {
		writer_format(&out, "0x%lx", site->address);
	}
	if (namer->naming->by_line && place.file)
		writer_format(&out, " %s:%d", basename(place.file), place.line);
	return keep_text(namer->profile, name);
}

static const struct function *intern(struct namer *namer, const struct site *site,
				     struct source_place place)
{
	struct named_profile *profile = namer->profile;
	struct function *function = allocate(profile, 1, sizeof(*function));

	*function = (struct function){
		.name = name_of(namer, site, place),
		.symbol = keep_text(profile, place.symbol ? place.symbol : ""),
		.file = keep_text(profile, place.file ? place.file : ""),
		.module = keep_text(profile, site->module ? basename(site->module->path) : ""),
		.index = profile->function_count,
	};
	struct function **known = cli_must(tsearch(function, &namer->known, compare_functions));

	if (*known == function) {
		profile->functions =
			array_grow(profile->functions, profile->function_count, sizeof(void *));
		profile->functions[profile->function_count++] = function;
	}
	return *known;
}

static void name_site(struct namer *namer, struct site *site, struct symbols *symbols)
{
	struct source_place places[MAX_INLINED];

	places[0] = (struct source_place){ 0 };
	site->frame_count = symbols ? symbols_find(symbols, site->address, places) : 1;
	site->frames = allocate(namer->profile, site->frame_count, sizeof(*site->frames));
	for (size_t i = 0; i < site->frame_count; i++)
		site->frames[i] = (struct frame){ intern(namer, site, places[i]), places[i].line };
}

/* Names the sites from `site` on that share its module, and returns the one after them. */
static struct site *name_module(struct namer *namer, struct site *site)
{
	struct named_profile *profile = namer->profile;
	const struct heap_module *module = site->module;
	struct symbols *symbols = NULL;
	struct binary binary = { 0 };

	if (module && binary_open(&binary, module, &namer->naming->search, profile->written))
		symbols = symbols_index(binary.module);
	for (; site < profile->sites + profile->site_count && site->module == module; site++)
		name_site(namer, site, symbols);
	if (symbols)
		symbols_release(symbols);
	binary_close(&binary);
	return site;
}

static void leave_in_arena(void *function)
{
	(void)function;
}

static void name_sites(struct named_profile *profile, const struct naming *naming)
{
	struct namer namer = { .profile = profile, .naming = naming };

	for (struct site *site = profile->sites; site < profile->sites + profile->site_count;)
		site = name_module(&namer, site);
	tdestroy(namer.known, leave_in_arena);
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

/* Either may be a site, whose first member is its address. */
static int compare_addresses(const void *left, const void *right)
{
	return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void list_sites(struct named_profile *profile)
{
	const struct heap *heap = &profile->heap;
	uint64_t *addresses = NULL;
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
	profile->sites = allocate(profile, distinct, sizeof(*profile->sites));
	profile->site_count = distinct;
	for (size_t i = 0; i < distinct; i++)
		profile->sites[i] = (struct site){ .address = addresses[i],
						   .module = heap_module_at(heap, addresses[i]) };
	free(addresses);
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

static bool is_skipped(const struct frame *frame, const char *prefixes)
{
	for (size_t length; prefixes && *prefixes; prefixes += length + (prefixes[length] == ',')) {
		length = strcspn(prefixes, ",");
		if (length && !strncmp(frame->function->name, prefixes, length))
			return true;
	}
	return false;
}

static void skip_inlined(struct site *site, const char *prefixes)
{
	for (; site->frame_count > 1 && is_skipped(site->frames, prefixes); site->frame_count--)
		site->frames++;
}

static void list_stacks(struct named_profile *profile, const char *skipped)
{
	const struct heap *heap = &profile->heap;

	for (size_t i = 0; i < profile->site_count; i++)
		skip_inlined(&profile->sites[i], skipped);
	profile->stacks = allocate(profile, heap->stack_count, sizeof(*profile->stacks));
	for (size_t i = 0; i < heap->stack_count; i++) {
		const struct heap_stack *raw = &heap->stacks[i];
		struct named_stack *stack = &profile->stacks[i];

		stack->figures = raw->figures;
		stack->sites = allocate(profile, raw->depth, sizeof(void *));
		for (size_t at = allocator_depth(heap, raw); at < raw->depth; at++)
			stack->sites[stack->depth++] =
				bsearch(&raw->addresses[at], profile->sites, profile->site_count,
					sizeof(*profile->sites), compare_addresses);
		drop_built_in_allocator(stack);
		for (; stack->depth > 1 && is_skipped(stack->sites[0]->frames, skipped);
		     stack->depth--)
			stack->sites++;
	}
}

static bool parse_file(struct named_profile *profile, const char *path)
{
	FILE *in = fopen(path, "re");
	struct stat file;

	if (!in || fstat(fileno(in), &file) != 0) {
		cli_fail("cannot open %s: %s", path, strerror(errno));
		if (in)
			fclose(in);
		return false;
	}
	const char *fault = heap_parse(&profile->heap, in);

	fclose(in);
	profile->written = file.st_mtim;
	if (fault)
		cli_fail("%s:%zu: not a whole jemalloc heap profile: %s; "
			 "'heapledger profile PID flush' writes one",
			 path, profile->heap.line, fault);
	else if (!profile->heap.has_map)
		cli_warn(
			"%s lists no mapped files, so nothing has a name: either the program could "
			"not read /proc, or the file is cut short and its totals are too low",
			path);
	return !fault;
}

bool named_read(struct named_profile *profile, const char *path, const struct naming *naming)
{
	*profile = (struct named_profile){ 0 };
	if (!parse_file(profile, path))
		return false;
	list_sites(profile);
	name_sites(profile, naming);
	list_stacks(profile, naming->skipped);
	return true;
}

void named_release(struct named_profile *profile)
{
	heap_release(&profile->heap);
	free(profile->functions);
	arena_release(&profile->arena);
}
