#include "cli/run/verdict.h"

#include <stdlib.h>
#include <string.h>

#include "base/human.h"
#include "cli/common/cli.h"
#include "cli/page/document.h"
#include "report/json.h"

enum { PROGRAMS_WITH_STACKS = 3, MAX_WARNINGS = 6, MESSAGE_BYTES = 1024 };

static const struct {
	const char *flag;
	const char *figure;
} words[GATE_KINDS] = {
	[GATE_LEAK] = { "max-leak", "leak" },
	[GATE_LIVE] = { "max-live", "live heap at exit" },
	[GATE_PEAK] = { "max-peak", "peak" },
	[GATE_RSS] = { "max-rss", "peak RSS" },
};

struct warnings {
	char texts[MAX_WARNINGS][MESSAGE_BYTES];
	size_t count;
};

static struct writer add_warning(struct warnings *warnings)
{
	return writer_fixed(warnings->texts[warnings->count++], MESSAGE_BYTES);
}

/* These warnings say what a gate's result does not prove. */
static void find_warnings(struct warnings *warnings, const struct gates *gates,
			  const struct survivors *survivors)
{
	const struct measurement *close = &gates->within_by_error,
				 *far = &gates->far_below_resident;
	struct writer out;

	for (const struct gate *gate = gates->of; gate <= gates->of + GATE_LIVE; gate++)
		if (gate->unmatched[0])
			memcpy(warnings->texts[warnings->count++], gate->unmatched, MESSAGE_BYTES);
	if (close->pid) {
		out = add_warning(warnings);
		writer_format(&out,
			      "%s [%ld] may have passed --max-peak, with a peak between %s and %s: "
			      "with --precision, only a certain excess fails",
			      close->command, close->pid, human_bytes(close->bytes).text,
			      human_bytes(close->peak_bytes).text);
	}
	if (far->pid && !gates->of[GATE_RSS].is_set) {
		out = add_warning(warnings);
		writer_format(&out,
			      "--max-peak saw %s of heap in %s [%ld], whose RSS reached %s: "
			      "--max-rss checks that",
			      human_bytes(far->peak_bytes).text, far->command, far->pid,
			      human_bytes(far->resident_bytes).text);
	}
	if (gates->dead_child.pid) {
		out = add_warning(warnings);
		writer_format(&out,
			      "the leak gates do not cover %s [%ld], which was killed, as by a "
			      "closed pipe, or did not reach exit",
			      gates->dead_child.command, gates->dead_child.pid);
	}
	if (survivors->count) {
		out = add_warning(warnings);
		writer_text(&out, "the gates do not cover ");
		survivors_describe(survivors, &out);
		writer_text(&out, ", still running: add --wait-all");
	}
}

static void print_excess(enum gate_kind kind, const struct gate *gate,
			 const struct measurement *worst)
{
	char who[2 * NAME_BYTES], what[128];
	struct phrase bytes = human_bytes(worst->bytes);

	if (worst->pid)
		snprintf(who, sizeof(who), "%s [%ld]", worst->command, worst->pid);
	else
		snprintf(who, sizeof(who), "%s, or a process that it started,", worst->command);
	if (kind == GATE_LEAK)
		snprintf(what, sizeof(what), "lost %s", bytes.text);
	else if (kind == GATE_LIVE)
		snprintf(what, sizeof(what), "left %s live at exit", bytes.text);
	else if (kind == GATE_RSS)
		snprintf(what, sizeof(what), "reached an RSS of %s", bytes.text);
	else
		snprintf(what, sizeof(what), "peaked at %s%s", bytes.text,
			 worst->bytes < worst->peak_bytes ? " or more" : "");
	if (gate->limit_bytes)
		cli_fail("%s %s, which is %s over --%s %s", who, what,
			 human_bytes(worst->bytes - gate->limit_bytes).text, words[kind].flag,
			 human_bytes(gate->limit_bytes).text);
	else
		cli_fail("%s %s, and --%s is 0", who, what, words[kind].flag);
}

static void print_details(enum gate_kind kind, const struct violation *violation)
{
	/* A smaller old block explains too little of the peak to be worth a line. */
	enum { REALLOC_SHARE_DIVISOR = 100 };
	const struct measurement *worst = &violation->worst;

	if (violation->processes > 1)
		fprintf(stderr, "  It is the worst of %s such processes of this program.\n",
			human_count(violation->processes).text);
	if (kind == GATE_PEAK && worst->bytes < worst->peak_bytes)
		fprintf(stderr,
			"  That much is certain with this --precision. It was at most %s.\n",
			human_bytes(worst->peak_bytes).text);
	if (kind == GATE_PEAK && worst->realloc_bytes > worst->peak_bytes / REALLOC_SHARE_DIVISOR)
		fprintf(stderr,
			"  %s of that is the old block of a realloc, which counts beside the new one\n"
			"  even if the allocator made no copy. --max-rss checks what was resident.\n",
			human_bytes(worst->realloc_bytes).text);
	if (kind == GATE_RSS && worst->pid)
		fprintf(stderr, "  Its heap peaked at %s%s.\n", human_bytes(worst->peak_bytes).text,
			worst->peak_bytes < worst->bytes / 2 ?
				", so most was not heap blocks, but mappings,\n"
				"  thread stacks, files or what malloc held unused" :
				"");
	if (kind == GATE_RSS && !worst->pid)
		fputs("  No summary has that figure: see the processes that were killed or not counted.\n",
		      stderr);
}

static void print_gate(const struct gates *gates, enum gate_kind kind, struct verdict_style style)
{
	const struct gate *gate = &gates->of[kind];

	for (size_t i = 0; i < gate->violation_count; i++) {
		print_excess(kind, gate, &gate->violations[i].worst);
		if (!style.with_stacks)
			continue;
		print_details(kind, &gate->violations[i]);
		if ((i < PROGRAMS_WITH_STACKS || gates->all_rows) && gate->violations[i].blame.text)
			fprintf(stderr, "%s\n", gate->violations[i].blame.text);
	}
	if (gate->doubt[0])
		cli_fail("--%s cannot be checked: %s", words[kind].flag, gate->doubt);
	if (!gate_has_passed(gate) || !style.with_passes)
		return;
	char left_out[128] = "";
	struct writer out = writer_fixed(left_out, sizeof(left_out));

	if (gate->suppressed_bytes)
		writer_format(&out, ", with %s suppressed",
			      human_bytes(gate->suppressed_bytes).text);
	if (gate->held_bytes)
		writer_format(&out, "; %s was still %s", human_bytes(gate->held_bytes).text,
			      kind == GATE_LEAK ? "reachable" : "held by the C and C++ runtimes");
	cli_warn("--%s %s holds: the largest %s was %s%s", words[kind].flag,
		 human_bytes(gate->limit_bytes).text, words[kind].figure,
		 gate->largest_bytes || kind != GATE_RSS ? human_bytes(gate->largest_bytes).text :
							   "too small to measure",
		 left_out);
}

void verdict_print(const struct gates *gates, const struct survivors *survivors,
		   struct verdict_style style)
{
	struct warnings warnings = { 0 };

	for (enum gate_kind kind = 0; kind < GATE_KINDS; kind++)
		if (gates->of[kind].is_set)
			print_gate(gates, kind, style);
	find_warnings(&warnings, gates, survivors);
	for (size_t i = 0; i < warnings.count; i++)
		cli_warn("%s", warnings.texts[i]);
}

/* A name that was cut, or that came from the command line, may not be UTF-8. */
static json_t *text_to_json(const char *text)
{
	return *text ? document_text(text) : json_null();
}

static json_t *figure_to_json(int64_t figure, bool is_known)
{
	return is_known ? json_integer(figure) : json_null();
}

static json_t *violation_to_json(const struct violation *violation)
{
	const struct measurement *worst = &violation->worst;

	return json_pack(
		"{s:o, s:o, s:I, s:I, s:o, s:o, s:o}", "command", text_to_json(worst->command),
		"pid", figure_to_json(worst->pid, worst->pid), "processes",
		(json_int_t)violation->processes, "bytes", (json_int_t)worst->bytes, "peak_bytes",
		figure_to_json(worst->peak_bytes, worst->pid), "high_realloc_bytes",
		figure_to_json(worst->realloc_bytes, worst->pid), "stacks",
		violation->blame.stacks ? json_incref(violation->blame.stacks) : json_array());
}

static json_t *gate_to_json(const struct gate *gate)
{
	json_t *violations = json_array();
	const char *result = gate->violation_count ? "failed" :
			     gate->doubt[0]	   ? "unchecked" :
						     "passed";

	for (size_t i = 0; i < gate->violation_count; i++)
		json_array_append_new(violations, violation_to_json(&gate->violations[i]));
	return json_pack("{s:s, s:I, s:I, s:o, s:o, s:I, s:I}", "result", result, "limit_bytes",
			 (json_int_t)gate->limit_bytes, "largest_bytes",
			 (json_int_t)gate->largest_bytes, "unchecked_because",
			 text_to_json(gate->doubt), "violations", violations, "suppressed_bytes",
			 (json_int_t)gate->suppressed_bytes, "held_bytes",
			 (json_int_t)gate->held_bytes);
}

static json_t *verdict_to_json(const struct gates *gates, const struct survivors *survivors)
{
	json_t *verdict = json_pack("{s:b}", "passed", gates_have_passed(gates));
	json_t *running = json_array(), *texts = json_array();
	struct warnings warnings = { 0 };

	for (enum gate_kind kind = 0; kind < GATE_KINDS; kind++)
		if (gates->of[kind].is_set)
			json_object_set_new(verdict, words[kind].flag,
					    gate_to_json(&gates->of[kind]));
	for (size_t i = 0; i < survivors->count; i++)
		json_array_append_new(running, json_integer(survivors->pids[i]));
	find_warnings(&warnings, gates, survivors);
	for (size_t i = 0; i < warnings.count; i++)
		json_array_append_new(texts, text_to_json(warnings.texts[i]));
	json_object_set_new(
		verdict, "suppressed_bytes",
		json_integer(gates->of[gates->of[GATE_LEAK].is_set ? GATE_LEAK : GATE_LIVE]
				     .suppressed_bytes));
	json_object_set_new(verdict, "still_running", running);
	json_object_set_new(verdict, "warnings", texts);
	return verdict;
}

/* The verdict has no line of its own, because readers expect one snapshot on each line. */
void verdict_print_json(const struct gates *gates, const struct survivors *survivors,
			const struct snapshot *snapshot)
{
	struct arena arena = { 0 };
	struct writer out = writer_growing(&arena);
	json_t *verdict = verdict_to_json(gates, survivors);
	char *text = cli_must(json_dumps(verdict, JSON_COMPACT));

	if (snapshot)
		json_write_snapshot(&out, snapshot);
	if (snapshot && !out.cut)
		out.length -= strlen("}\n");
	writer_format(&out, "%s\"gates\":%s}\n", snapshot ? "," : "{", text);
	fwrite(cli_must(out.cut ? NULL : out.text), 1, out.length, stderr);
	free(text);
	json_decref(verdict);
	arena_release(&arena);
}
