/* A verdict as JSON. docs/explain.md lists the members. */
#include "cli/analysis/json.h"

#include <jansson.h>

#include "cli/analysis/finders.h"
#include "cli/analysis/verdict.h"
#include "cli/common/cli.h"

static const char *const kind_words[FINDING_KINDS] = {
	[FINDING_GROWTH] = "growth",
	[FINDING_MAPPING_GROWTH] = "mapping_growth",
	[FINDING_RESIDENT_GROWTH] = "resident_growth",
	[FINDING_THREADS] = "threads",
	[FINDING_DOUBLING] = "doubling",
	[FINDING_FINAL_SPIKE] = "final_spike",
	[FINDING_SHIFT] = "shift",
	[FINDING_FRAGMENTATION] = "fragmentation",
	[FINDING_UNRETURNED] = "unreturned",
	[FINDING_OUTSIDE_HEAP] = "outside_heap",
	[FINDING_OUTSIDE_PEAK] = "outside_peak",
	[FINDING_STEADY] = "steady",
	[FINDING_TOO_SHORT] = "too_short",
	[FINDING_NO_HISTORY] = "no_history",
	[FINDING_OTHER_HOLDERS] = "other_holders",
	[FINDING_INHERITED] = "inherited",
	[FINDING_MANY_THREADS] = "many_threads",
	[FINDING_PAST_SPIKE] = "past_spike",
	[FINDING_REALLOC_PEAK] = "realloc_peak",
};

static const char *const tree_words[] = {
	[TREE_ONE_GROWS] = "one_grows",	      [TREE_SHARED_GROWTH] = "shared_growth",
	[TREE_SEVERAL_GROW] = "several_grow", [TREE_STEADY] = "steady",
	[TREE_TOO_SHORT] = "too_short",
};

/* A value that is NULL becomes null. */
static void put(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, value ? value : json_null());
}

static void put_figure(json_t *object, const char *key, int64_t figure)
{
	put(object, key, json_of_figure(figure));
}

static void put_text(json_t *object, const char *key, const char *text)
{
	put(object, key, text && *text ? json_string(text) : NULL);
}

static void put_time(json_t *object, const char *key, int64_t time_ns)
{
	put_text(object, key, time_ns > 0 ? human_time(time_ns).text : NULL);
}

static void put_trend(json_t *object, struct trend trend)
{
	put_figure(object, "growth_bytes_per_second",
		   trend.kind == TREND_UNKNOWN ? FIGURE_NULL : trend.bytes_per_second);
	put_time(object, "since", trend.since_ns);
}

json_t *json_of_frame(const struct frame *frame)
{
	struct stack_frame_row row = frame_row(frame, 0, 0);

	return json_pack("{ss? ss? so ss? so}", "function", row.function, "file", row.file, "line",
			 json_of_figure(row.line), "module", row.module, "offset",
			 json_of_figure(row.offset));
}

json_t *json_of_warnings(const struct snapshot *snapshot)
{
	json_t *list = json_array();

	for (size_t i = 0; i < snapshot->warning_count; i++)
		json_array_append_new(list, json_string(snapshot->warnings[i]));
	return list;
}

static json_t *frames_json(const struct snapshot *snapshot, const struct call_stack *stack)
{
	json_t *list = json_array();

	for (struct frame_walk walk = frame_walk_from_charged(snapshot, stack);
	     frame_walk_next(&walk);)
		json_array_append_new(list, json_of_frame(walk.frame));
	return list;
}

static json_t *row_json(const struct snapshot *snapshot, const struct finding_row *row)
{
	const struct call_stack *stack = row->stacks ? row->stacks[0] : NULL;
	bool is_mapping = row->scope == SERIES_MAPPING;
	bool has_blocks = !is_mapping && row->measure == HELD_AT_END;
	json_t *object = json_object(), *ids = json_array();

	for (size_t i = 0; stack && i < row->stack_count; i++)
		json_array_append_new(ids, json_integer(row->stacks[i]->id));
	put_text(object, "scope", scope_words[row->scope]);
	put_text(object, "name", stack ? stack->function : row->name);
	put_figure(object, "stack_id", stack ? stack->id : FIGURE_NULL);
	put_text(object, "pool", row->pool);
	put_text(object, "file", stack ? stack->file : NULL);
	put_figure(object, "line", stack ? stack->line : FIGURE_NULL);
	put_figure(object, "bytes", row->bytes);
	put_figure(object, "bytes_error", has_blocks ? row->bytes_error : FIGURE_NULL);
	put_figure(object, "blocks", has_blocks ? row->count : FIGURE_NULL);
	put_text(object, "mapping_kind",
		 stack && is_mapping ? ((const struct mapping_row *)stack)->kind : NULL);
	put_figure(object, "resident_bytes", row->resident_bytes);
	put_text(object, "trend", trend_words[row->trend.kind]);
	put_trend(object, row->trend);
	put(object, "frames", stack ? frames_json(snapshot, stack) : json_array());
	put_text(object, "label", row->name);
	put_text(object, "text", row->text);
	put(object, "stack_ids", ids);
	put_figure(object, "lost_percent", *row->fate_text ? row->fate.lost_percent : FIGURE_NULL);
	put_text(object, "held_by", row->fate.holder ? row->fate.holder->name : NULL);
	return object;
}

static json_t *finding_json(const struct verdict *verdict, const struct finding *finding)
{
	json_t *object = json_object(), *rows = json_array();
	enum series_scope scope = finding->series.count ? finding->series.epochs->scope : 0;

	for (size_t i = 0; i < finding->row_count; i++)
		json_array_append_new(rows, row_json(verdict->snapshot, &finding->rows[i]));
	put_text(object, "kind", kind_words[finding->kind]);
	put_text(object, "text", finding->text.text);
	put_figure(object, "bytes", finding->bytes);
	put_trend(object, finding->trend);
	put(object, "holders", rows);
	put_text(object, "next_step", finding->next_step.text);
	put_text(object, "next_command", finding->next_command.text);
	put(object, "problem", json_boolean(finding_is_problem(finding)));
	put_text(object, "label", finding_label(verdict, finding));
	put_text(object, "headline", finding->headline.text);
	put_text(object, "series", scope_words[scope]);
	return object;
}

static json_t *tree_json(const struct tree_verdict *service)
{
	const struct snapshot *merged = &service->tree->merged;
	json_t *object = json_object(), *pids = json_array();

	for (size_t i = 0; i < service->grower_count; i++)
		json_array_append_new(pids, json_integer(service->growers[i]->row->pid));
	put_figure(object, "pid", merged->pid);
	put_text(object, "command", merged->command);
	put_figure(object, "process_count", (int64_t)service->tree->count);
	put_figure(object, "pss_bytes", snapshot_global(merged)->resident_bytes);
	put_text(object, "kind", tree_words[service->kind]);
	put_text(object, "text", service->text.text);
	put(object, "growing_pids", pids);
	put_text(object, "label", service->label);
	put_text(object, "headline", service->headline.text);
	return object;
}

json_t *verdict_json(const struct verdict *verdict)
{
	const struct snapshot *snapshot = verdict->snapshot;
	const struct summary_row *total = snapshot_global(snapshot);
	bool has_rss = verdict->coverage.resident > 0;
	json_t *root = cli_must(json_object()), *findings = json_array();

	for (size_t i = 0; i < verdict->finding_count; i++)
		json_array_append_new(findings, finding_json(verdict, &verdict->findings[i]));
	put_figure(root, "pid", verdict->pid);
	put(root, "command", json_string(snapshot->command));
	put_text(root, "state", verdict->called_exec ? "exec" : state_words[verdict->state]);
	put_time(root, "start_time", snapshot->start_ns);
	put_time(root, "end_time", verdict->end_ns);
	put_figure(root, "heap_bytes", total->current_bytes);
	put_figure(root, "inherited_bytes", total->inherited_bytes);
	put_figure(root, "mapped_bytes", total->mapped_bytes);
	put_figure(root, "resident_bytes", total->resident_bytes);
	put_time(root, "resident_time", total->resident_ns);
	put_figure(root, "resident_heap_bytes",
		   has_rss ? whole_bytes(verdict->coverage.heap) : FIGURE_NULL);
	put_figure(root, "resident_mapped_bytes",
		   has_rss && total->mapped_bytes != FIGURE_NULL ?
			   whole_bytes(verdict->coverage.mappings) :
			   FIGURE_NULL);
	put_figure(root, "cgroup_limit_bytes", verdict->limit_bytes);
	put_figure(root, "new_oom_kills", verdict->new_oom_kills);
	put(root, "killed_for_memory",
	    verdict->oom == OOM_UNKNOWN ? NULL : json_boolean(verdict->oom == OOM_YES));
	put_text(root, "text", verdict->text.text);
	put(root, "warnings", json_of_warnings(snapshot));
	put(root, "findings", findings);
	put(root, "tree", verdict->tree ? tree_json(verdict->tree) : NULL);
	put_figure(root, "heap_bytes_error", total->current_bytes_error);
	put_figure(root, "signal", verdict->signal ? verdict->signal : FIGURE_NULL);
	put_time(root, "growth_end_time", verdict->judged_ns);
	return root;
}
