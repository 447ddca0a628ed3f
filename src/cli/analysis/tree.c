#include "cli/explain/service.h"

#include <string.h>

#include "cli/common/array.h"
#include "cli/common/cli.h"
#include "cli/explain/holders.h"
#include "cli/explain/investigate.h"
#include "cli/tree/shares.h"

struct grower {
	const struct tree_member *member;
	int64_t bytes;
	const struct call_stack *stack; /* the fastest, with its name; or NULL */
};

struct survey {
	struct grower *growers;
	size_t count;
	size_t judged, too_young, running, dead, exited;
};

/* What has exited beside a service that goes on is no part of its memory, but a kill is evidence.
 */
static bool is_judged(const struct tree_member *member)
{
	return member->snapshot && (member->row->in_total || member->row->state == PROCESS_DEAD);
}

/* A sudden rise is a request under way in a running process, but may be why another died. */
static const struct finding *find_growing(const struct explanation *explanation)
{
	for (size_t i = 0; i < explanation->finding_count; i++) {
		const char *kind = explanation->findings[i].kind;

		if (!strcmp(kind, "growth") || !strcmp(kind, "mapping_growth") ||
		    !strcmp(kind, "doubling") ||
		    (!strcmp(kind, "final_spike") && explanation->state == STATE_DEAD))
			return &explanation->findings[i];
	}
	return NULL;
}

static void judge_member(struct survey *survey, const struct tree_member *member,
			 struct name_request names)
{
	struct explanation explanation;

	explanation_begin(&explanation, member->snapshot, NULL);
	explanation_find_causes(&explanation);
	const struct finding *finding = find_growing(&explanation);

	survey->judged++;
	survey->too_young +=
		trend_of(explanation.global, TREND_COUNTED_ERROR_BYTES).kind == TREND_UNKNOWN;
	if (!finding)
		return;
	const struct call_stack *stack =
		finding->holder_count ? holder_call_stack(finding->holders) : NULL;

	survey->growers[survey->count++] = (struct grower){ member, finding->bytes, stack };
	if (!stack)
		return;
	names.stack_ids = &stack->id;
	names.stack_id_count = 1;
	stacks_name(member->snapshot, &names);
}

static int larger_first(const void *left, const void *right)
{
	return ORDER(((const struct grower *)right)->bytes, ((const struct grower *)left)->bytes);
}

/* Whole stacks differ between a first worker and one that was started again, so the line decides.
 */
static bool grow_alike(const struct grower *one, const struct grower *other)
{
	const struct call_stack *a = one->stack, *b = other->stack;

	return a && b && a->function && b->function && !strcmp(a->function, b->function) &&
	       a->line == b->line;
}

static void say_members(struct service *service, const struct survey *survey)
{
	const struct tree *tree = service->tree;
	const struct summary_row *total = snapshot_global(&tree->merged);
	int64_t heap_bytes = total->current_bytes;

	figure_add(&heap_bytes, total->inherited_bytes);
	say(&service->text, "The tree of %s [%ld] has %s process%s", tree->merged.command,
	    tree->merged.pid, human_count((int64_t)tree->count).text, tree->count == 1 ? "" : "es");
	if (survey->exited)
		say(&service->text, "(%ld running, %ld dead, %ld exited)", (long)survey->running,
		    (long)survey->dead, (long)survey->exited);
	else if (survey->running < tree->count)
		say(&service->text, "(%ld running, %ld dead)", (long)survey->running,
		    (long)survey->dead);
	if (total->resident_bytes != FIGURE_NULL)
		say(&service->text, "with %s of heap and a PSS of %s.",
		    human_bytes(heap_bytes).text, human_bytes(total->resident_bytes).text);
	else
		say(&service->text, "with %s of heap.", human_bytes(heap_bytes).text);
}

static void say_growers(struct service *service, const struct survey *survey)
{
	const struct grower *first = survey->growers;
	int64_t alike = 1, bytes = first->bytes;

	for (size_t i = 1; i < survey->count; i++) {
		if (!grow_alike(first, &survey->growers[i]))
			continue;
		alike++;
		figure_add(&bytes, survey->growers[i].bytes);
	}
	int64_t others = (int64_t)survey->count - alike;

	service->chosen = first->member;
	service->kind = alike > 1 ? "shared_growth" : others ? "several_grow" : "one_grows";
	if (alike > 1)
		say(&service->text, "%ld of them grew in the same place, %s, by %s together.",
		    alike, first->stack->function, human_bytes(bytes).text);
	if (others)
		say(&service->text, alike > 1 ? "%ld more grew too." : "%ld of them grew.",
		    alike > 1 ? others : others + 1);
	if (survey->count == 1 && survey->judged > 1)
		say(&service->text, "Only one of them grew:");
	else if (survey->count > 1)
		say(&service->text, "This one grew most:");
}

/* The kernel's RSS counts too, since an idle worker may never have noted its own. */
static int64_t held_bytes(const struct tree_member *member)
{
	int64_t bytes = explanation_held_bytes(&(struct explanation){
		.snapshot = member->snapshot, .heap_bytes = member->row->current_bytes });

	return member->row->rss_bytes > bytes ? member->row->rss_bytes : bytes;
}

static void say_no_growers(struct service *service, const struct survey *survey)
{
	const struct tree *tree = service->tree;

	for (const struct tree_member *one = tree->members; one < tree->members + tree->count;
	     one++)
		if (is_judged(one) &&
		    (!service->chosen || held_bytes(one) > held_bytes(service->chosen)))
			service->chosen = one;
	service->kind = survey->too_young == survey->judged ? "too_short" : "steady";
	if (survey->too_young < survey->judged)
		say(&service->text, "None of them was found to grow.");
	if (survey->too_young)
		say(&service->text, "%ld had too little history to tell.", (long)survey->too_young);
	if (survey->judged > 1)
		say(&service->text, "This is the largest:");
}

struct service service_judge(struct tree *tree, struct name_request names)
{
	struct arena *arena = &tree->merged.arena;
	struct survey survey = { .growers = cli_must(
					 arena_array(arena, tree->count, sizeof(struct grower))) };
	struct service service = {
		.tree = tree,
		.text = writer_growing(arena),
		.growing_pids = cli_must(arena_array(arena, tree->count, sizeof(int64_t))),
	};

	for (const struct tree_member *one = tree->members; one < tree->members + tree->count;
	     one++) {
		survey.running += one->row->state == PROCESS_RUNNING;
		survey.dead += one->row->state == PROCESS_DEAD;
		survey.exited += one->row->state == PROCESS_EXITED;
		if (is_judged(one))
			judge_member(&survey, one, names);
	}
	array_sort(survey.growers, survey.count, sizeof(struct grower), larger_first);
	for (size_t i = 0; i < survey.count; i++)
		service.growing_pids[service.growing_count++] = survey.growers[i].member->row->pid;
	say_members(&service, &survey);
	(survey.count ? say_growers : say_no_growers)(&service, &survey);
	for (size_t i = 0; !service.chosen; i++)
		service.chosen = tree->members[i].snapshot ? &tree->members[i] : NULL;
	return service;
}
