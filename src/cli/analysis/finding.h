/* What a verdict consists of. All of it lives in the arena of the snapshot that was judged. */
#pragma once

#include "base/human.h"
#include "base/writer.h"
#include "cli/tree/members.h"
#include "cli/trend/trend.h"
#include "report/scan_rows.h"

enum finding_kind {
	/* Memory was still rising at the end. */
	FINDING_GROWTH,
	FINDING_MAPPING_GROWTH,
	FINDING_RESIDENT_GROWTH,
	FINDING_THREADS,
	FINDING_DOUBLING,
	FINDING_FINAL_SPIKE,
	/* Memory is wasted, has moved, or is not where one would look for it. */
	FINDING_SHIFT,
	FINDING_FRAGMENTATION,
	FINDING_UNRETURNED,
	FINDING_OUTSIDE_HEAP,
	FINDING_OUTSIDE_PEAK,
	/* One of these three is the answer if none of the above was found. */
	FINDING_STEADY,
	FINDING_TOO_SHORT,
	FINDING_NO_HISTORY,
	/* These are worth knowing, but are never the answer. */
	FINDING_OTHER_HOLDERS,
	FINDING_INHERITED,
	FINDING_MANY_THREADS,
	FINDING_PAST_SPIKE,
	FINDING_REALLOC_PEAK,
	FINDING_KINDS
};

enum held_when { HELD_AT_END, HELD_AT_PEAK, HELD_SINCE_FORK };

/* What the latest scan says of a line's blocks. Zeroed, it says nothing. */
struct line_fate {
	int lost_percent;
	enum leak_kind leak_kind;
	const struct holder_row *holder; /* the root that has the most of the others, or NULL */
	bool is_whole;			 /* nearly all are lost, or nearly all are that holder's */
};

/* A source line, a pool or an event that has a part in a finding. JSON calls it a holder. */
struct finding_row {
	enum series_scope scope;
	const char *name; /* of a pool or an event; for a line, "function file.c:12" */

	/* A line adds up all its stacks. The largest comes first, and has the function and frames.
	 */
	const struct call_stack **stacks; /* NULL for a pool or an event */
	size_t stack_count;
	const char *pool; /* NULL if the stacks are in several */

	int64_t bytes;
	enum held_when measure;			    /* of those bytes */
	int64_t bytes_error, count, resident_bytes; /* each may be FIGURE_NULL */
	struct series series;			    /* its history, or empty */
	struct trend trend;
	double rank; /* the highest comes first */

	/* "64.6 MiB (±4%) in ~17,000 blocks, growing by 20.2 MiB an hour, pool worker" */
	const char *text;
	struct phrase rate; /* "20.2 MiB an hour", or empty unless it grows */
	struct line_fate fate;
	const char *fate_text; /* ", lost" or ", held by cache", with which `text` ends; or "" */
};

enum { MOST_FINDING_ROWS = 8 };

struct finding {
	enum finding_kind kind;
	struct writer headline;	    /* a phrase for a summary, after finding_label() */
	struct writer text;	    /* whole sentences */
	struct writer next_step;    /* may be empty */
	struct writer next_command; /* for the user to paste; may be empty */
	int64_t bytes;		    /* may be FIGURE_NULL */
	struct trend trend;	    /* of what grew; since_ns may be set for others too */
	struct series series;	    /* what a chart of it shows; may be empty */
	struct finding_row rows[MOST_FINDING_ROWS];
	size_t row_count;
};

/*
 * The last known RSS and its parts, in bytes; all 0 if no RSS is known. Unless the parts were read
 * from outside, they are what the ledger's sizes and history make probable.
 */
struct coverage {
	double resident, heap, overhead, mappings, unused;
	double objects; /* of the mappings, what Python's live objects take */
	bool is_measured;
};

enum oom_verdict { OOM_UNKNOWN, OOM_NO, OOM_YES };

enum tree_kind {
	TREE_ONE_GROWS,
	TREE_SHARED_GROWTH,
	TREE_SEVERAL_GROW,
	TREE_STEADY,
	TREE_TOO_SHORT
};

/* Which processes of a tree grew. */
struct tree_verdict {
	const struct tree *tree;
	enum tree_kind kind;
	struct writer text;
	/* For a summary, in place of those of the findings. It is empty if there is no problem. */
	struct writer headline;
	const char *label;
	const struct tree_member *chosen;   /* the one that grew most, or else the largest */
	const struct tree_member **growers; /* the largest growth first */
	size_t grower_count;
};

struct verdict {
	struct snapshot *snapshot;	 /* in a tree, that of the chosen process */
	const struct tree_verdict *tree; /* NULL for a process alone */
	int64_t pid;			 /* as this command sees it */
	enum process_state state;
	bool called_exec;   /* it is not dead, though its state says so */
	bool is_detached;   /* its history ends at the detach */
	bool can_watch;	    /* it is running now, and /proc/PID is its own */
	int signal;	    /* that killed it, if the caller knew */
	struct writer text; /* how long it lived, how it ended, and its RSS */

	struct series heap; /* with Python's objects; empty if there is no history */
	int64_t heap_bytes; /* likewise, at the end */
	int64_t heap_error_bytes;
	struct trend heap_trend;
	int64_t start_ns, end_ns; /* of the history, or 0 */
	int64_t judged_ns;	  /* the end, or when it began to free its heap for its exit */
	struct series_list stack_series; /* by stack id */
	struct coverage coverage;

	enum oom_verdict oom;
	int64_t limit_bytes, new_oom_kills; /* of its cgroup; each may be FIGURE_NULL */

	struct finding findings[FINDING_KINDS]; /* there is at least one, and it is the answer */
	size_t finding_count;
};

static inline bool finding_is_rising(const struct finding *finding)
{
	return finding->kind <= FINDING_FINAL_SPIKE;
}

/* A summary shows the headlines of these alone, and they are what a view highlights. */
static inline bool finding_is_problem(const struct finding *finding)
{
	return finding->kind <= FINDING_OUTSIDE_PEAK;
}

/* The word before a headline: "growing", "grew" or "memory". */
const char *finding_label(const struct verdict *verdict, const struct finding *finding);

/* "22:10:03" on the last day of the history, and "2026-01-30 22:10" before it. In UTC. */
struct phrase verdict_clock(const struct verdict *verdict, int64_t time_ns);
