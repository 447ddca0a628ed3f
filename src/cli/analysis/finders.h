/* What the files of the analysis share. Views use verdict.h alone. */
#pragma once

#include <math.h>

#include "cli/analysis/finding.h"
#include "cli/trend/history.h"
#include "report/line_ranking.h"
#include "report/resident_parts.h"
#include "report/tables.h"

/* Code and stacks outweigh the heap of any small program, which is not worth a finding. */
enum { LEAST_OUTSIDE_BYTES = 32 << 20 };

/* Our header, and about what malloc adds. */
enum { BLOCK_OVERHEAD_BYTES = 32 };

/* A figure of a file may be null or absurd. These two keep sums of them in range. */
static inline double known(int64_t figure)
{
	return figure > 0 ? (double)figure : 0;
}

static inline int64_t whole_bytes(double bytes)
{
	return (int64_t)fmin(bytes, 0x1p62);
}

/* rows.c: a verdict has at most one finding of a kind. */
struct finding *verdict_add(struct verdict *verdict, enum finding_kind kind);
const struct finding *verdict_find(const struct verdict *verdict, enum finding_kind kind);

/* Each finder looks for one kind of answer, and adds a finding only if the evidence is there. */
void find_heap_growth(struct verdict *verdict);
void find_mapping_growth(struct verdict *verdict);
void find_doubling_array(struct verdict *verdict);
void find_final_spike(struct verdict *verdict);
void find_piling_threads(struct verdict *verdict);
void find_unjoined_threads(struct verdict *verdict);
/* These add one only for memory that no earlier finding is about. */
void find_resident_growth(struct verdict *verdict);
void find_unused_heap(struct verdict *verdict);
void find_memory_outside_heap(struct verdict *verdict);
void find_peak_outside_heap(struct verdict *verdict);
/* The answer if there is none yet, and otherwise the other large holders. */
void find_the_rest(struct verdict *verdict);
void find_inherited(struct verdict *verdict);
void find_past_spike(struct verdict *verdict);
void find_realloc_in_peak(struct verdict *verdict);
void find_many_threads(struct verdict *verdict);

/* growth.c: SERIES_SCOPES is any scope. With a name, only the series of that name counts. */
bool any_grows(const struct snapshot *snapshot, enum series_scope scope, const char *name);

/* life.c: how it ended, and what its cgroup tells. The rising findings must be there. */
void describe_life(struct verdict *verdict);
/* The larger of its heap, with what it inherited, and its last known RSS. */
int64_t held_bytes(const struct snapshot *snapshot);

/* coverage.c */
struct coverage coverage_of(const struct verdict *verdict);
double overhead_of(const struct snapshot *snapshot, double blocks);
/* What its threads have freed since each one's own peak. glibc's arenas can keep that much. */
double freed_by_threads(const struct snapshot *snapshot);
double freed_since_peak(const struct verdict *verdict);

/* rows.c */
struct series_list stack_series_of(struct snapshot *snapshot);
struct series series_of_stack(const struct verdict *verdict, const struct call_stack *stack);
/* A line at the end, with the sum of its stacks' series and the trend of that. */
struct finding_row row_of_line(const struct verdict *verdict, const struct ranked_line *line);
/* The same for the series of a pool or an event. */
struct finding_row row_of_series(const struct verdict *verdict, struct series series);
/* The lines of the heap and of Python's objects, or of the mappings, by a value of each stack. */
typedef int64_t stack_value_fn(const struct verdict *verdict, const struct call_stack *stack,
			       int64_t time_ns);
struct line_ranking lines_by(const struct verdict *verdict, bool of_mappings,
			     stack_value_fn *value_of, int64_t time_ns);
/* What a stack has gained since a time, by its history. */
stack_value_fn stack_gain_since;
/* A finding may rest on some stacks of a line, but its row shows what all of them hold. */
void rows_take_whole_lines(struct verdict *verdict);
/* Keeps the row if it is among the highest in rank. */
void finding_offer(struct finding *finding, struct finding_row row);
/* Offers the lines that have `least_bytes` or more of the figure and are in no finding yet. */
void finding_offer_largest(const struct verdict *verdict, struct finding *finding,
			   enum stack_figure figure, int64_t least_bytes);
/* Offers lines without a trend, with the ranked value as their rank. */
void finding_offer_lines(const struct verdict *verdict, struct finding *finding,
			 struct line_ranking ranking, int64_t least_value);

/* phrases.c */
/* Appends a sentence, with a space before it if it is not the first. */
void say(struct writer *text, const char *format, ...) PRINTF_LIKE(2);
/* "is" for a process that is running now, and otherwise "was". */
const char *verdict_is(const struct verdict *verdict);
/* "382 MiB an hour", in a unit of time that suits a growth that began at `since_ns`. */
struct phrase rate_phrase(const struct verdict *verdict, struct trend trend, int64_t since_ns);
/* As human_duration, but minutes keep their seconds, so that a rate times a length comes out. */
struct phrase duration_phrase(int64_t length_ns);
/* Sets the trend and the headline, and says "SUBJECT grew by 3 MiB an hour from 22:10 ...". */
void say_growth(const struct verdict *verdict, struct finding *finding, const char *subject,
		const char *short_subject, struct trend trend, int64_t most_bytes);
/* Sets the next command to "heapledger WORDS TARGET FLAGS". */
void say_command(const struct verdict *verdict, struct finding *finding, const char *words,
		 const char *flags);
/* Gives each row its text. Call it last. */
void describe_rows(struct verdict *verdict);

/* outside.c: the next step for memory that lies in the finding's mappings. */
void advise_on_mappings(const struct verdict *verdict, struct finding *finding);
bool is_python_arena(const struct finding_row *row);
/* scan.c: says what was lost, and gives each row its fate. Call it after describe_rows. */
void describe_scan(struct verdict *verdict);
/* The next step for a finding whose first row is a line. Returns false if no scan can help. */
bool advise_from_scan(const struct verdict *verdict, struct finding *finding);
/* unused.c: the next step for what malloc keeps. */
void advise_on_unused(const struct verdict *verdict, struct finding *finding);

/* Whether the row is of the objects that CPython has reused, whose line is not known. */
bool is_of_reused_objects(const struct finding_row *row);
