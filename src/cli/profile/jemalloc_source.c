#include "cli/profile/jemalloc_source.h"

#include <errno.h>
#include <string.h>

#include "base/os.h"
#include "base/texts.h"
#include "cli/common/cli.h"
#include "cli/profile/mapped_file.h"
#include "cli/symbols/frame_names.h"
#include "report/tables.h"
#include "report/user_frame.h"

struct reader {
	struct snapshot *snapshot;
	struct name_request names;
	struct heap heap;
	struct timespec written;
};

static void add_modules(struct reader *reader)
{
	struct snapshot *snapshot = reader->snapshot;
	size_t count = reader->heap.module_count;
	struct module_row *rows = cli_must(table_make(snapshot, TABLE_MODULES, count));

	for (size_t i = 0; i < count; i++)
		rows[i].module = frame_valid_text(&snapshot->arena, reader->heap.modules[i].path);
}

static struct frame frame_at(const struct reader *reader, uint64_t address)
{
	const struct module_row *rows = reader->snapshot->tables[TABLE_MODULES].rows;
	const struct heap_module *module = heap_module_at(&reader->heap, address);

	return module ? (struct frame){ .module = &rows[module - reader->heap.modules],
					.offset = address - module->base } :
			(struct frame){ .offset = address };
}

static void fill_stack(const struct reader *reader, const struct heap_stack *raw,
		       struct stack_row *row)
{
	struct frame **frames =
		cli_must(arena_array(&reader->snapshot->arena, raw->depth, sizeof(void *)));

	row->stack.frames = frames;
	row->current_count = raw->figures[LIVE_BLOCKS];
	row->current_bytes = raw->figures[LIVE_BYTES];
	row->count_alloc = raw->figures[ALLOCATED_BLOCKS];
	row->bytes_alloc = raw->figures[ALLOCATED_BYTES];
	for (size_t at = 0; at < raw->depth; at++) {
		struct frame key = frame_at(reader, raw->addresses[at]);

		/* The outermost frame always stays, so that every byte has a place. */
		if (row->stack.depth || at + 1 == raw->depth ||
		    !module_is(key.module, "libjemalloc libheapledger.so "))
			frames[row->stack.depth++] = cli_must(frame_intern(reader->snapshot, key));
	}
}

static void name_module(struct reader *reader, size_t index)
{
	struct snapshot *snapshot = reader->snapshot;
	const struct module_row *rows = snapshot->tables[TABLE_MODULES].rows;
	const struct heap_module *module = &reader->heap.modules[index];
	struct binary *binary = NULL;
	bool lacks_file = false;
	uint64_t bias = 0;

	for (size_t i = 0; i < snapshot->frames.count; i++) {
		struct frame *frame = snapshot->frames.list[i];

		if (frame->module != &rows[index])
			continue;
		if (!binary)
			binary = mapped_file_open(&reader->heap, module, &reader->names.search,
						  reader->written, &bias);
		if (!binary)
			return;
		const struct frame *found =
			binary_find(binary, frame->offset + module->base - bias);

		frame_copy_names(&snapshot->arena, frame, found, reader->names.full_names);
		lacks_file |= found->lacks_file;
	}
	if (lacks_file)
		cli_warn("names are missing from %s: %s", module->path, binary_fault(binary));
	binary_close(binary);
}

static void name_from_list(struct reader *reader, struct frame *frame)
{
	struct arena *arena = &reader->snapshot->arena;
	const struct module_row *rows = reader->snapshot->tables[TABLE_MODULES].rows;
	uint64_t base = frame->module ? reader->heap.modules[frame->module - rows].base : 0;
	const char *names = heap_names_at(&reader->heap, base + frame->offset);
	struct frame *inner = NULL;

	/* jeprof lists an address that it cannot name under that address. */
	if (!names || strspn(names, "0123456789abcdefx") >= strlen("0x00000000") || *names == '?')
		return;
	for (char *name = (char *)arena_text(arena, names), *end; name;
	     name = end ? end + 2 : NULL) {
		struct frame *outer = inner;

		end = strstr(name, "--");
		if (end && end - name >= 8 && !strncmp(end - 8, "operator", 8))
			end = strstr(end + 2, "--");
		if (end)
			*end = '\0';
		/* jeprof tells functions of one name apart by their address:
		 * "main<0000000000001070>". */
		char *tag = strrchr(name, '<');

		if (tag && tag[1] == '0' && strspn(tag + 1, "0123456789abcdef") >= 8)
			*tag = '\0';
		inner = cli_must(arena_array(arena, 1, sizeof(*inner)));
		*inner = frame_of_symbol(arena, name, NULL, 0);
		inner->inlined_into = outer;
	}
	/* Without a list of mapped files, no address has a module. */
	frame->runtime = RUNTIME_NATIVE;
	frame_copy_names(arena, frame, inner, reader->names.full_names);
}

static const char *symbol_at(const struct frame *frame)
{
	while (frame->inlined_into)
		frame = frame->inlined_into;
	return frame->symbol ? frame->symbol : "";
}

/* jemalloc's own prefixes, its entry points, and operator new with its helper. */
static bool is_allocator_symbol(const char *symbol)
{
	static const char *const prefixes[] = { "je_", "_rjem_", "_Znw", "_Zna",
						"_Z13fallback_impl" };
	static const char *const names[] = {
		"malloc",	 "calloc",     "realloc", "posix_memalign",
		"aligned_alloc", "memalign",   "valloc",  "mallocx",
		"rallocx",	 "do_rallocx", NULL
	};

	for (size_t i = 0; i < ARRAY_LENGTH(prefixes); i++)
		if (starts_with(symbol, prefixes[i]))
			return true;
	return cli_find_word(names, symbol) >= 0;
}

/* A jemalloc that is linked into the program has no module of its own, so names must tell. */
static void drop_built_in_allocator(struct call_stack *stack)
{
	size_t dropped = 0;

	if (!strstr(symbol_at(stack->frames[0]), "prof_backtrace"))
		return;
	for (size_t at = 0; at + 1 < stack->depth; at++)
		if (is_allocator_symbol(symbol_at(stack->frames[at])))
			dropped = at + 1;
	stack->frames += dropped;
	stack->depth -= dropped;
}

static void fill_snapshot(struct reader *reader)
{
	const struct heap *heap = &reader->heap;
	struct stack_row *rows =
		cli_must(table_make(reader->snapshot, TABLE_STACKS, heap->stack_count));

	add_modules(reader);
	for (size_t i = 0; i < heap->stack_count; i++) {
		rows[i].stack.id = (int64_t)i + 1;
		fill_stack(reader, &heap->stacks[i], &rows[i]);
	}
	for (size_t i = 0; i < reader->snapshot->frames.count; i++)
		name_from_list(reader, reader->snapshot->frames.list[i]);
	for (size_t i = 0; !heap->is_from_macos && !heap->symbol_count && i < heap->module_count;
	     i++)
		name_module(reader, i);
	for (size_t i = 0; i < heap->stack_count; i++)
		drop_built_in_allocator(&rows[i].stack);
}

static bool parse_file(struct reader *reader, const char *path, struct origin *origin)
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

	fclose(in);
	reader->written = file.st_mtim;
	if (S_ISREG(file.st_mode))
		origin->taken_ns = file.st_mtim.tv_sec * NS_PER_SECOND + file.st_mtim.tv_nsec;
	if (fault)
		cli_fail("%s:%zu: not a whole jemalloc heap profile: %s; "
			 "'heapledger profile PID flush' writes one",
			 path, reader->heap.line, fault);
	else if (reader->heap.symbol_count)
		return true;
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

bool jemalloc_source_add(struct profile *profile, const struct profile_place *place)
{
	struct origin *origin = profile_next_origin(profile);
	struct reader reader = { .snapshot = &origin->snapshot, .names = profile->options.names };
	bool parsed = parse_file(&reader, place->path, origin);

	if (!reader.names.search.root && *place->root)
		reader.names.search.root = place->root;
	if (parsed) {
		origin->description = profile_text(profile, place->path);
		origin->period_bytes = (int64_t)reader.heap.period_bytes;
		memset(origin->has, true,
		       reader.heap.totals[ALLOCATED_BYTES] ? PEAK_BYTES : ALLOCATED_BLOCKS);
		fill_snapshot(&reader);
		profile_add_stacks(profile);
	}
	heap_release(&reader.heap);
	return parsed;
}
