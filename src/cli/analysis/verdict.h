/*
 * What `heapledger explain` has to say about one process. The finders in finders.h add to it, and
 * the text and the JSON are both made from it. All of it lives in the snapshot's arena.
 */
#pragma once

#include "base/human.h"
#include "base/writer.h"
#include "cli/resident/resident.h"
#include "cli/trend/trend.h"

enum life_state { STATE_RUNNING, STATE_DEAD, STATE_CALLED_EXEC, STATE_EXITED };

enum held_when { HELD_AT_END, HELD_AT_PEAK, HELD_SINCE_FORK };

/* A call stack, a mapping, a pool or an event that holds the memory of a finding. */
struct holder {
	enum series_scope scope;
	const char *name;		   /* of a pool or an event */
	const struct stack_row *stack;	   /* NULL unless the scope is stack */
	const struct mapping_row *mapping; /* likewise */
	int64_t bytes;
	enum held_when measure; /* of those bytes */
	struct trend trend;
	double rank; /* the highest comes first */
};

enum { MOST_HOLDERS = 5, MOST_FINDINGS = 16 };

struct finding {
	const char *kind; /* docs/explain.md lists them */
	struct writer text, next_step;
	struct writer next_command;		   /* for the user to paste; it may be empty */
	const char *holders_title;		   /* or NULL */
	int64_t bytes, since_ns, bytes_per_second; /* each may be FIGURE_NULL */
	struct holder holders[MOST_HOLDERS];
	size_t holder_count;
};

enum oom_verdict { OOM_UNKNOWN, OOM_NO, OOM_YES };

/* What the memory cgroup tells. Each figure may be FIGURE_NULL. */
struct cgroup_evidence {
	int64_t limit_bytes;
	int64_t new_kills, new_parent_kills; /* since the process last looked */
	enum oom_verdict verdict;
};

struct explanation {
	struct snapshot *snapshot;
	const char *target; /* as a shell word */
	int64_t pid;	    /* as this command sees it */
	enum life_state state;
	bool can_watch;		  /* it is running now, and /proc/PID is its own */
	struct series global;	  /* empty if there is no history */
	int64_t start_ns, end_ns; /* of the history, or 0 */
	int64_t heap_bytes;
	bool has_parts; /* TABLE_RESIDENT and the details were read from outside just now */
	struct resident_details details;

	struct writer opening;
	struct cgroup_evidence cgroup;
	struct finding findings[MOST_FINDINGS]; /* the first is the answer */
	size_t finding_count;
};

struct finding *explanation_add(struct explanation *explanation, const char *kind);

/* NULL if there is none of that kind. */
const struct finding *explanation_find(const struct explanation *explanation, const char *kind);

/* FIGURE_NULL if it is not known. */
int64_t explanation_part(const struct explanation *explanation, enum outside_part part);

/* The larger of its heap, with what it inherited, and its last known RSS. */
int64_t explanation_held_bytes(const struct explanation *explanation);

/* Keeps the holder if it is among the highest in rank. */
void finding_offer(struct finding *finding, struct holder holder);

/* Appends a sentence, with a space before it if it is not the first. */
void say(struct writer *text, const char *format, ...) PRINTF_LIKE(2);

/* "22:10:03" on the last day of the history, and "2026-01-30 22:10" before it. In UTC. */
struct phrase explanation_clock(const struct explanation *explanation, int64_t time_ns);

/* "SUBJECT grew by 3 MiB an hour from 22:10 until the end, 15 MiB in all." */
void say_growth(const struct explanation *explanation, struct finding *finding, const char *subject,
		struct trend trend, int64_t held_bytes);

/* "382 MiB an hour", in a unit of time that suits a growth that began at `since_ns`. */
struct phrase rate_phrase(const struct explanation *explanation, struct trend trend,
			  int64_t since_ns);

/* As human_duration, but minutes keep their seconds, so that a rate times a length comes out. */
struct phrase duration_phrase(int64_t length_ns);
