#include <jansson.h>

#include "base/os.h"
#include "cli/common/cli.h"
#include "cli/explain/coverage.h"
#include "cli/explain/holders.h"
#include "cli/explain/output.h"
#include "report/tables.h"

static json_t *figure(int64_t value)
{
	return value == FIGURE_NULL ? json_null() : json_integer(value);
}

static json_t *moment(int64_t time_ns)
{
	return time_ns > 0 ? json_string(human_time(time_ns).text) : json_null();
}

static json_t *frames_json(struct frames frames)
{
	json_t *list = json_array();

	for (const struct stack_frame_row *row = frames.rows; frames.count--; row++)
		json_array_append_new(list, json_pack("{s:s?, s:s?, s:o, s:s?, s:o}", "function",
						      row->function, "file", row->file, "line",
						      figure(row->line), "module", row->module,
						      "offset", figure(row->offset)));
	return list;
}

static void put(json_t *object, const char *key, json_t *value)
{
	json_object_set_new(object, key, value ? value : json_null());
}

static json_t *holder_json(const struct snapshot *snapshot, const struct holder *holder)
{
	const struct stack_row *row = holder->stack;
	const struct call_stack *stack = holder_call_stack(holder);
	const struct mapping_row *mapping = holder->mapping;
	bool has_trend = holder->trend.kind != TREND_UNKNOWN;
	bool is_now = row && holder->measure == HELD_AT_END;
	json_t *object = json_object();

	put(object, "scope", json_string(scope_words[holder->scope]));
	put(object, "name", json_string(stack ? stack->function : holder->name));
	put(object, "stack_id", stack ? figure(stack->id) : NULL);
	put(object, "pool", stack ? json_string(stack->pool) : NULL);
	put(object, "file", stack ? json_string(stack->file) : NULL);
	put(object, "line", stack ? figure(stack->line) : NULL);
	put(object, "bytes", figure(holder->bytes));
	put(object, "bytes_error", is_now ? figure(row->current_bytes_error) : NULL);
	put(object, "blocks", is_now ? figure(row->current_count) : NULL);
	put(object, "mapping_kind", mapping ? json_string(mapping->kind) : NULL);
	put(object, "resident_bytes", mapping ? figure(mapping->resident_bytes) : NULL);
	put(object, "trend", json_string(trend_words[holder->trend.kind]));
	put(object, "growth_bytes_per_second",
	    has_trend ? figure(holder->trend.bytes_per_second) : NULL);
	put(object, "since", has_trend ? moment(holder->trend.since_ns) : NULL);
	put(object, "frames", frames_json(holder_frames(snapshot, holder)));
	return object;
}

static json_t *finding_json(const struct snapshot *snapshot, const struct finding *finding)
{
	json_t *object = json_object(), *holders = json_array();

	for (size_t i = 0; i < finding->holder_count; i++)
		json_array_append_new(holders, holder_json(snapshot, &finding->holders[i]));
	put(object, "kind", json_string(finding->kind));
	put(object, "text", json_string(finding->text.text));
	put(object, "bytes", figure(finding->bytes));
	put(object, "growth_bytes_per_second", figure(finding->bytes_per_second));
	put(object, "since", moment(finding->since_ns));
	put(object, "holders", holders);
	put(object, "next_step",
	    finding->next_step.length ? json_string(finding->next_step.text) : NULL);
	put(object, "next_command",
	    finding->next_command.length ? json_string(finding->next_command.text) : NULL);
	return object;
}

static json_t *service_json(const struct service *service)
{
	const struct snapshot *merged = &service->tree->merged;
	json_t *pids = json_array();

	for (size_t i = 0; i < service->growing_count; i++)
		json_array_append_new(pids, figure(service->growing_pids[i]));
	return json_pack("{s:o, s:s?, s:o, s:o, s:s, s:s, s:o}", "pid", figure(merged->pid),
			 "command", merged->command, "process_count",
			 figure((int64_t)service->tree->count), "pss_bytes",
			 figure(snapshot_global(merged)->resident_bytes), "kind", service->kind,
			 "text", service->text.text, "growing_pids", pids);
}

void explanation_print_json(const struct explanation *explanation, const struct service *service)
{
	static const char *const states[] = { [STATE_RUNNING] = "running",
					      [STATE_DEAD] = "dead",
					      [STATE_CALLED_EXEC] = "exec",
					      [STATE_EXITED] = "exited" };
	const struct snapshot *snapshot = explanation->snapshot;
	const struct summary_row *total = snapshot_global(snapshot);
	const struct cgroup_evidence *cgroup = &explanation->cgroup;
	struct coverage coverage = coverage_of(explanation);
	bool has_rss = coverage.resident > 0;
	json_t *root = cli_must(json_object()), *findings = json_array(), *warnings = json_array();

	for (size_t i = 0; i < explanation->finding_count; i++)
		json_array_append_new(findings, finding_json(snapshot, &explanation->findings[i]));
	for (size_t i = 0; i < snapshot->warning_count; i++)
		json_array_append_new(warnings, json_string(snapshot->warnings[i]));
	put(root, "pid", figure(explanation->pid));
	put(root, "command", json_string(snapshot->command));
	put(root, "state", json_string(states[explanation->state]));
	put(root, "start_time", moment(snapshot->start_ns));
	put(root, "end_time", moment(explanation->end_ns));
	put(root, "heap_bytes", figure(explanation->heap_bytes));
	put(root, "inherited_bytes", figure(total->inherited_bytes));
	put(root, "mapped_bytes", figure(total->mapped_bytes));
	put(root, "resident_bytes", figure(total->resident_bytes));
	put(root, "resident_time", moment(total->resident_ns));
	put(root, "resident_heap_bytes", has_rss ? figure(whole_bytes(coverage.heap)) : NULL);
	put(root, "resident_mapped_bytes",
	    has_rss && total->mapped_bytes != FIGURE_NULL ? figure(whole_bytes(coverage.mappings)) :
							    NULL);
	put(root, "cgroup_limit_bytes", figure(cgroup->limit_bytes));
	put(root, "new_oom_kills", figure(cgroup->new_kills));
	put(root, "killed_for_memory",
	    cgroup->verdict == OOM_UNKNOWN ? NULL : json_boolean(cgroup->verdict == OOM_YES));
	put(root, "text", json_string(explanation->opening.text));
	put(root, "warnings", warnings);
	put(root, "findings", findings);
	put(root, "tree", service ? service_json(service) : NULL);
	json_dumpf(root, stdout, JSON_COMPACT);
	putchar('\n');
	json_decref(root);
}
