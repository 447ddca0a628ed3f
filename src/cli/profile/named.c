#include "cli/profile/named.h"

#include <search.h>
#include <string.h>

#include "base/escape.h"
#include "cli/common/array.h"
#include "report/user_frame.h"

enum { LONGEST_NAME_BYTES = 4096 };

static void *keep(struct named_profile *profile, const void *items, size_t count, size_t item_bytes)
{
	return memcpy(cli_must(arena_array(&profile->arena, count, item_bytes)), items,
		      count * item_bytes);
}

static const char *keep_text(struct named_profile *profile, const char *text)
{
	char shown[4 * LONGEST_NAME_BYTES];
	struct writer out = writer_fixed(shown, sizeof(shown));

	if (!text)
		return "";
	if (escape_width(text) > LONGEST_NAME_BYTES)
		escape_column(&out, text, LONGEST_NAME_BYTES);
	else
		escape_terminal(&out, text);
	return keep(profile, shown, out.length + 1, 1);
}

void named_set_origin(struct named_profile *profile, struct origin origin)
{
	origin.description = keep_text(profile, origin.description);
	*(profile->has_base ? &profile->base_origin : &profile->origin) = origin;
}

const struct mapping *named_add_mapping(struct named_profile *profile, struct mapping mapping)
{
	mapping.path = keep_text(profile, mapping.path);
	mapping.build_id = mapping.build_id ? keep_text(profile, mapping.build_id) : NULL;
	mapping.index = profile->mapping_count++;
	profile->mappings = array_grow(profile->mappings, mapping.index, sizeof(void *));
	profile->mappings[mapping.index] = keep(profile, &mapping, 1, sizeof(mapping));
	return profile->mappings[mapping.index];
}

/* The directory is left out, so that two builds of a program have their functions in common. */
static int compare_functions(const void *left, const void *right)
{
	const struct function *a = left, *b = right;
	int order = strcmp(a->name, b->name);

	if (!order)
		order = strcmp(a->module, b->module);
	if (!order)
		order = strcmp(basename(a->file), basename(b->file));
	return order ? order : ORDER(a->line, b->line);
}

static const char *name_of(struct named_profile *profile, const struct site *site,
			   const struct source_frame *frame)
{
	char name[LONGEST_NAME_BYTES];

	if (frame->function)
		return keep_text(profile, profile->naming.full_names ? frame->full_function :
								       frame->function);
	if (site->mapping)
		snprintf(name, sizeof(name), "%.1000s+0x%lx", basename(site->mapping->path),
			 site->address - site->mapping->base);
	else
		snprintf(name, sizeof(name), "0x%lx", site->address);
	return keep_text(profile, name);
}

static const struct function *intern(struct named_profile *profile, const struct site *site,
				     const struct source_frame *frame)
{
	struct function key = {
		.name = name_of(profile, site, frame),
		.file = keep_text(profile, frame->file),
		.module = site->mapping ? basename(site->mapping->path) : "",
		.line = profile->naming.by_line ? frame->line : 0,
		.index = profile->function_count,
	};
	struct function **known = tfind(&key, &profile->function_tree, compare_functions);

	if (known)
		return *known;
	key.symbol = keep_text(profile, frame->symbol);
	struct function *function = keep(profile, &key, 1, sizeof(key));

	cli_must(tsearch(function, &profile->function_tree, compare_functions));
	profile->functions = array_grow(profile->functions, key.index, sizeof(void *));
	profile->functions[profile->function_count++] = function;
	return function;
}

static bool has_any_prefix(const char *name, const char *prefixes)
{
	for (size_t length; name && prefixes && *prefixes;
	     prefixes += length + (prefixes[length] == ',')) {
		length = strcspn(prefixes, ",");
		if (length && !strncmp(name, prefixes, length))
			return true;
	}
	return false;
}

static struct site *list_site(struct named_profile *profile, struct site site)
{
	site.index = profile->site_count++;
	profile->sites = array_grow(profile->sites, site.index, sizeof(void *));
	profile->sites[site.index] = keep(profile, &site, 1, sizeof(site));
	return profile->sites[site.index];
}

struct site *named_add_site(struct named_profile *profile, const struct mapping *mapping,
			    uint64_t address, struct source_frames frames)
{
	struct frame *list = cli_must(arena_array(&profile->arena, frames.count, sizeof(*list)));
	struct site site = { address, mapping, list, frames.count, 0, NULL };
	const char *skipped = profile->naming.skipped;

	for (size_t i = 0; i < frames.count; i++) {
		const struct source_frame *frame = &frames.list[i];

		list[i].function = intern(profile, &site, frame);
		list[i].line = frame->line;
		/* The short name has no return type, so "std::" also matches "void std::sort". */
		list[i].is_skipped = has_any_prefix(list[i].function->name, skipped) ||
				     has_any_prefix(frame->function, skipped) ||
				     has_any_prefix(frame->full_function, skipped);
		list[i].is_library =
			!user_frame(frame->symbol, mapping ? mapping->path : NULL, frame->file);
	}
	return list_site(profile, site);
}

static struct site *without_first_frame(struct named_profile *profile, struct site *site)
{
	if (!site->outer)
		site->outer =
			list_site(profile, (struct site){ .address = site->address,
							  .mapping = site->mapping,
							  .frames = site->frames + 1,
							  .frame_count = site->frame_count - 1 });
	return site->outer;
}

/* Makes the first frame that is wanted the leaf. If there is none, it changes nothing. */
static bool cut_to_wanted_frame(struct named_profile *profile, struct named_stack *stack,
				bool library_is_wanted)
{
	for (size_t depth = 0; depth < stack->depth; depth++) {
		for (size_t i = 0; i < stack->sites[depth]->frame_count; i++) {
			const struct frame *frame = &stack->sites[depth]->frames[i];

			if (frame->is_skipped || (frame->is_library && !library_is_wanted))
				continue;
			stack->sites += depth;
			stack->depth -= depth;
			while (i--)
				stack->sites[0] = without_first_frame(profile, stack->sites[0]);
			return true;
		}
	}
	return false;
}

void named_add_stack(struct named_profile *profile, struct named_stack stack)
{
	stack.sites = keep(profile, stack.sites, stack.depth, sizeof(void *));
	/* If every frame is skipped, the outermost stays, so that every byte has a place. */
	if (!cut_to_wanted_frame(profile, &stack, profile->naming.all_frames) &&
	    !cut_to_wanted_frame(profile, &stack, true)) {
		stack.sites += stack.depth - 1;
		stack.depth = 1;
	}
	for (int figure = 0; figure < HEAP_FIGURES; figure++) {
		if (profile->has_base)
			stack.figures[figure] = -stack.figures[figure];
		profile->totals[figure] += stack.figures[figure];
	}
	profile->stacks = array_grow(profile->stacks, profile->stack_count, sizeof(stack));
	profile->stacks[profile->stack_count++] = stack;
}

static void leave_in_arena(void *function)
{
	(void)function;
}

void named_release(struct named_profile *profile)
{
	tdestroy(profile->function_tree, leave_in_arena);
	free(profile->functions);
	free(profile->mappings);
	free(profile->sites);
	free(profile->stacks);
	arena_release(&profile->arena);
}
