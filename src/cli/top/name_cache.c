#include "cli/top/name_cache.h"

#include <stdlib.h>
#include <string.h>

#include "cli/common/array.h"
#include "cli/symbols/stack_names.h"
#include "report/stack_text.h"

static int compare_ids(const void *a, const void *b)
{
	return ORDER(((const struct code_names *)a)->id, ((const struct code_names *)b)->id);
}

const struct code_names *name_cache_find(const struct name_cache *cache, int64_t id)
{
	const struct code_names wanted = { .id = id };

	if (!cache->stack_count)
		return NULL;
	return bsearch(&wanted, cache->stacks, cache->stack_count, sizeof(wanted), compare_ids);
}

/* Copies what the writer holds into the arena, and empties the writer. */
static const char *keep(struct arena *arena, struct writer *out)
{
	const char *copy = arena_text(arena, out->text);

	*out = writer_fixed(out->text, out->capacity);
	return copy;
}

/* A warning that a module has no names must outlast the reading in which it arose. */
static void find_names(struct name_cache *cache, struct snapshot *snapshot,
		       const struct name_request *request)
{
	const char **warnings = snapshot->warnings;
	size_t count = snapshot->warning_count;

	stacks_name(snapshot, request);
	if (snapshot->warning_count > count && !cache->warning)
		cache->warning = arena_text(&cache->stack_texts,
					    snapshot->warnings[snapshot->warning_count - 1]);
	snapshot->warnings = warnings;
	snapshot->warning_count = count;
}

static struct code_names describe_stack(struct arena *arena, const struct snapshot *snapshot,
					enum table_id table, const struct call_stack *row)
{
	char text[STACK_LABEL_BYTES];
	struct writer out = writer_fixed(text, sizeof(text));
	struct code_names names = { .id = row->id };

	stack_text_function(&out, snapshot, row);
	names.function = keep(arena, &out);
	stack_text_source(&out, row->file, row->line);
	names.source = keep(arena, &out);
	if (table == TABLE_STACKS)
		stack_text_pool(&out, snapshot, (const void *)row);
	names.place = keep(arena, &out);
	return names;
}

void name_cache_add(struct name_cache *cache, const struct target *target,
		    struct snapshot *snapshot, enum table_id table,
		    const struct call_stack *const *rows, size_t count)
{
	int64_t *ids = cli_must(calloc(count + 1, sizeof(*ids)));
	struct name_request request = { .target = target, .stack_ids = ids };

	for (size_t i = 0; i < count; i++) {
		if (!name_cache_find(cache, rows[i]->id)) {
			ids[request.stack_id_count++] = rows[i]->id;
		}
	}
	if (request.stack_id_count) {
		size_t end = cache->stack_count;

		find_names(cache, snapshot, &request);
		cache->stacks = cli_must(reallocarray(cache->stacks, end + request.stack_id_count,
						      sizeof(*cache->stacks)));
		for (size_t i = 0; i < count; i++)
			if (!name_cache_find(cache, rows[i]->id))
				cache->stacks[end++] = describe_stack(&cache->stack_texts, snapshot,
								      table, rows[i]);
		cache->stack_count = end;
		qsort(cache->stacks, end, sizeof(*cache->stacks), compare_ids);
	}
	free(ids);
}

void name_cache_open(struct name_cache *cache, const struct target *target,
		     struct snapshot *snapshot, int64_t id)
{
	struct arena *arena = &cache->frame_texts;
	char text[STACK_LABEL_BYTES];
	struct writer out = writer_fixed(text, sizeof(text));

	find_names(
		cache, snapshot,
		&(struct name_request){
			.target = target, .stack_ids = &id, .stack_id_count = 1, .frames = true });
	const struct stack_frame_row *rows = stack_text_frames(snapshot, id, &cache->frame_count);

	arena_release(arena);
	cache->frames = cli_must(arena_array(arena, cache->frame_count, sizeof(*cache->frames)));
	for (size_t i = 0; i < cache->frame_count; i++) {
		struct code_names *names = &cache->frames[i];

		names->id = rows[i].depth;
		stack_text_frame_function(&out, &rows[i]);
		names->function = keep(arena, &out);
		stack_text_source(&out, rows[i].file, rows[i].line);
		names->source = keep(arena, &out);
		if (rows[i].inlined == 1)
			names->place = "(inlined)";
		else
			names->place =
				rows[i].module ? arena_text(arena, basename(rows[i].module)) : "";
	}
}

void name_cache_release(struct name_cache *cache)
{
	free(cache->stacks);
	arena_release(&cache->stack_texts);
	arena_release(&cache->frame_texts);
}
