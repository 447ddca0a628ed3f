/* Which processes of a tree grew, and which one to explain. */
#include <string.h>
#include <sys/param.h>

#include "base/os.h"
#include "cli/analysis/finders.h"
#include "cli/analysis/verdict.h"
#include "cli/common/array.h"
#include "cli/resident/resident.h"
#include "cli/tree/tree.h"

#define LONGEST_START_NS (10 * NS_PER_SECOND)

struct grower {
	const struct tree_member *member;
	int64_t bytes;
	double bytes_per_second;
	const char *line; /* the fastest, or NULL */
	const char *function;
};

struct survey {
	struct grower *growers;
	size_t count, judged, too_young, in_state[PROCESS_STATES];
};

/* What has exited beside a service that goes on is no part of its memory, but a kill is evidence.
 */
static bool is_judged(const struct tree_member *member, const struct survey *survey)
{
	return member->snapshot && (member->row->state != PROCESS_EXITED ||
				    !survey->in_state[PROCESS_RUNNING] || member->row->in_total);
}

/* A sudden rise is a request under way in a running process, but may be why another died. */
static const struct finding *find_growing(const struct verdict *verdict)
{
	array_each(one, verdict->findings, verdict->finding_count)
		if (finding_is_rising(one) &&
		    (one->kind != FINDING_FINAL_SPIKE || verdict->state == PROCESS_DEAD))
			return one;
	return NULL;
}

/*
 * A master loads its program, starts its workers and then waits. If it is dead, its history ends
 * with that start, which would look like growth until the end.
 */
static bool rested_after_start(const struct tree *tree, const struct tree_member *member)
{
	const struct process_row *row = member->row;

	if (row->state != PROCESS_DEAD || row->last_active_ns - row->start_ns > LONGEST_START_NS)
		return false;
	for (const struct tree_member *one = member + 1; one < tree->members + tree->count; one++)
		if (one->parent == member &&
		    one->row->start_ns > row->last_active_ns - NS_PER_SECOND &&
		    one->row->last_active_ns > row->last_active_ns + NS_PER_SECOND)
			return true;
	return false;
}

static void judge_member(struct survey *survey, const struct tree *tree,
			 const struct tree_member *member, struct name_request names,
			 struct verdict *scratch)
{
	verdict_begin(scratch, member->snapshot, (struct verdict_request){ .names = names });
	/* The target shows where the program's files are, but is another process. */
	scratch->can_watch = false;
	verdict_find_rising(scratch);
	const struct finding *finding = find_growing(scratch);

	survey->judged++;
	survey->too_young += scratch->heap_trend.kind == TREND_UNKNOWN;
	if (!finding || rested_after_start(tree, member))
		return;
	const struct finding_row *row =
		finding->row_count && finding->rows->stacks ? finding->rows : NULL;

	survey->growers[survey->count++] = (struct grower){
		member, MAX(finding->bytes, 0),
		known((row && row->trend.kind == TREND_GROWING ? row->trend : finding->trend)
			      .bytes_per_second),
		row ? row->name : NULL, row ? row->stacks[0]->function : NULL
	};
}

static int larger_first(const void *left, const void *right)
{
	return ORDER(((const struct grower *)right)->bytes, ((const struct grower *)left)->bytes);
}

static void say_members(struct tree_verdict *service, const struct survey *survey)
{
	const struct tree *tree = service->tree;
	const struct summary_row *total = snapshot_global(&tree->merged);
	const size_t *in_state = survey->in_state;

	say(&service->text, "The tree of %s [%ld] has %s process%s", tree->merged.command,
	    tree->merged.pid, human_count((int64_t)tree->count).text, tree->count == 1 ? "" : "es");
	if (in_state[PROCESS_EXITED])
		say(&service->text, "(%zu running, %zu dead, %zu exited)",
		    in_state[PROCESS_RUNNING], in_state[PROCESS_DEAD], in_state[PROCESS_EXITED]);
	else if (in_state[PROCESS_DEAD])
		say(&service->text, "(%zu running, %zu dead)", in_state[PROCESS_RUNNING],
		    in_state[PROCESS_DEAD]);
	say(&service->text, "with %s%s of heap%s",
	    snapshot_is_light(&tree->merged) ? "an estimated " : "",
	    human_bytes(whole_bytes(known(total->current_bytes) + known(total->inherited_bytes)))
		    .text,
	    snapshot_is_attached(&tree->merged) ? " since attach" : "");
	if (total->resident_bytes != FIGURE_NULL)
		say(&service->text, "and a PSS of %s", human_bytes(total->resident_bytes).text);
	writer_text(&service->text, ".");
}

/* Whole stacks differ between a first worker and one that was started again, so the line decides.
 */
static size_t say_growers(struct tree_verdict *service, const struct survey *survey,
			  double *bytes_per_second)
{
	const struct grower *first = survey->growers;
	int64_t bytes = 0;
	size_t alike = 0;

	array_each(one, first, survey->count) {
		service->growers[service->grower_count++] = one->member;
		if (one != first && !(one->line && first->line && !strcmp(one->line, first->line)))
			continue;
		alike++;
		figure_add(&bytes, one->bytes);
		*bytes_per_second += one->bytes_per_second;
	}
	size_t others = survey->count - alike;

	service->chosen = first->member;
	service->kind = alike > 1 ? TREE_SHARED_GROWTH :
			others	  ? TREE_SEVERAL_GROW :
				    TREE_ONE_GROWS;
	if (alike > 1)
		say(&service->text, "%zu of them grew in the same place, %s, by %s together.",
		    alike, first->function, human_bytes(bytes).text);
	if (others)
		say(&service->text, alike > 1 ? "%zu more grew too." : "%zu of them grew.",
		    alike > 1 ? others : others + 1);
	if (survey->count > 1)
		say(&service->text, "This one grew most:");
	else if (survey->judged > 1)
		say(&service->text, "Only one of them grew:");
	return alike;
}

/* The kernel's RSS counts too, since an idle worker may never have noted its own. */
static int64_t size_of(const struct tree_member *member)
{
	int64_t bytes = member->row->state == PROCESS_EXITED ? member->row->high_bytes : 0;

	return MAX(MAX(bytes, held_bytes(member->snapshot)), member->row->rss_bytes);
}

static void say_no_growers(struct tree_verdict *service, const struct survey *survey)
{
	const struct tree *tree = service->tree;

	array_each(one, tree->members, tree->count)
		if (is_judged(one, survey) &&
		    (!service->chosen || size_of(one) > size_of(service->chosen)))
			service->chosen = one;
	for (size_t i = 0; !service->chosen; i++)
		service->chosen = tree->members[i].snapshot ? &tree->members[i] : NULL;
	service->kind = survey->too_young == survey->judged ? TREE_TOO_SHORT : TREE_STEADY;
	if (survey->too_young < survey->judged)
		say(&service->text, "None of them was found to grow.");
	if (survey->too_young)
		say(&service->text, "%zu had too little history to tell.", survey->too_young);
	if (survey->judged > 1)
		say(&service->text, "This is the largest:");
}

static void write_headline(struct tree_verdict *service, const struct verdict *verdict,
			   const struct survey *survey, size_t alike, double bytes_per_second)
{
	const struct finding *finding = survey->count ? find_growing(verdict) : NULL;
	struct writer *out = &service->headline;

	if (!finding)
		finding = verdict->findings;
	if (!finding_is_problem(finding))
		return;
	service->label = finding_label(verdict, finding);
	if (alike > 1 && finding->trend.kind == TREND_GROWING) {
		struct trend sum = finding->trend;

		sum.grown_bytes = whole_bytes(bytes_per_second *
					      known(verdict->judged_ns - sum.since_ns) / 1e9);
		say(out, "%s by %s, over %zu processes", survey->growers->line,
		    rate_phrase(verdict, sum, sum.since_ns).text, alike);
		return;
	}
	say(out, "%s, in process %ld", finding->headline.text, verdict->pid);
	if (verdict->state != PROCESS_RUNNING)
		writer_format(out, ", which ended at %s",
			      verdict_clock(verdict, verdict->end_ns).text);
}

/* A process that runs is opened as a target of its own, which gives its RSS and its files. */
static struct verdict *judge_chosen(const struct tree *tree, const struct tree_member *chosen,
				    struct verdict_request request)
{
	struct snapshot *snapshot = chosen->snapshot;
	struct target *target = tree_open_member(chosen);
	struct writer pid = writer_growing(&snapshot->arena);

	writer_format(&pid, "%ld", chosen->row->pid);
	snapshot->target = chosen->path ? pid.text : tree->merged.target;
	if (target)
		resident_read(target, snapshot);
	request.names.target = target;
	request.signal = chosen == tree->members ? request.signal : 0;
	struct verdict *verdict = verdict_of_process(snapshot, request);

	target_close(target);
	return verdict;
}

struct verdict *verdict_of_tree(struct tree *tree, struct verdict_request request)
{
	if (!tree->count)
		return verdict_of_process(&tree->merged, request);
	struct arena *arena = &tree->merged.arena;
	struct verdict *scratch = cli_must(malloc(sizeof(*scratch)));
	struct survey survey = { .growers = cli_must(calloc(tree->count, sizeof(struct grower))) };
	struct tree_verdict *service = cli_must(arena_array(arena, 1, sizeof(*service)));
	double bytes_per_second = 0;
	size_t alike = 0;

	*service = (struct tree_verdict){
		.tree = tree,
		.text = writer_growing(arena),
		.headline = writer_growing(arena),
		.growers = cli_must(arena_array(arena, tree->count, sizeof(void *))),
	};
	for (size_t i = 0; i < tree->count; i++)
		survey.in_state[tree->members[i].row->state]++;
	for (size_t i = 0; i < tree->count; i++)
		if (is_judged(&tree->members[i], &survey))
			judge_member(&survey, tree, &tree->members[i], request.names, scratch);
	array_sort(survey.growers, survey.count, sizeof(struct grower), larger_first);
	say_members(service, &survey);
	if (survey.count)
		alike = say_growers(service, &survey, &bytes_per_second);
	else
		say_no_growers(service, &survey);
	struct verdict *verdict = judge_chosen(tree, service->chosen, request);

	verdict->tree = service;
	write_headline(service, verdict, &survey, alike, bytes_per_second);
	free(survey.growers);
	free(scratch);
	return verdict;
}
