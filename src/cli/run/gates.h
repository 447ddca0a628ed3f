/* Checks each process against the gates. Nothing here prints. */
#pragma once

#include "cli/run/blame.h"
#include "cli/run/inbox.h"
#include "ledger/format.h"

enum gate_kind { GATE_LEAK, GATE_LIVE, GATE_PEAK, GATE_RSS, GATE_KINDS };

/* The figures of one process. */
struct measurement {
	char command[NAME_BYTES];
	int64_t pid;   /* 0 if the kernel gave the figure, and did not say whose it is */
	int64_t bytes; /* what is compared with the limit */
	int64_t peak_bytes;
	int64_t realloc_bytes, resident_bytes; /* of the peak, and the peak RSS; 0 if not known */
};

/* The processes of one program that passed a limit. The figures are of the worst. */
struct violation {
	struct measurement worst;
	int64_t processes;
	struct blame blame;
};

struct gate {
	bool is_set;
	int64_t limit_bytes;
	int64_t largest_bytes;
	int64_t suppressed_bytes, held_bytes; /* what it has left out, over all processes */
	struct violation *violations;	      /* the worst first, after gates_finish */
	size_t violation_count;
	char doubt[1024];     /* why some process may have passed the limit unseen, or "" */
	char unmatched[1024]; /* why a suppression may have missed a stack that fails, or "" */
};

/* One thread at a time may use it. */
struct gates {
	/* Set by the caller. */
	struct gate of[GATE_KINDS];
	struct suppressions suppressions;
	bool allows_peak_error; /* the user chose the precision */
	bool is_json, all_rows;
	int64_t harmless_bytes; /* no stacks are needed of a process whose peak and RSS are lower */

	struct refusal refusal; /* of the last scan that failed */
	/*
	 * Processes that passed --max-peak with a caveat: only thanks to the peak's error, or with
	 * an RSS far above the heap. The pid is 0 if there is none.
	 */
	struct measurement within_by_error, far_below_resident;
	struct measurement
		dead_child; /* the largest that died with more than a leak gate's limit */
};

/* What only the end of the run can tell. */
struct gates_ending {
	const char *program;
	const char *loss; /* why figures are missing, or NULL */
	/* The one process of the run, or NULL if there were others. */
	struct snapshot *only_process;
	int64_t kernel_peak_bytes; /* 0 if it was no more than kernel_floor_bytes */
	int64_t kernel_floor_bytes;
};

bool gates_any_is_set(const struct gates *gates);

static inline bool gates_need_scans(const struct gates *gates)
{
	return gates->of[GATE_LEAK].is_set || gates->of[GATE_LIVE].is_set;
}

/* For every snapshot of the run, even of a program that an exec has replaced. */
void gates_check_peaks(struct gates *gates, struct snapshot *snapshot);

void gates_check_scan(struct gates *gates, struct snapshot *snapshot, const struct exit_scan *scan);

/* For the last snapshot of each process, which may not have been scanned. */
void gates_check_ending(struct gates *gates, struct snapshot *snapshot, enum ending ending,
			bool is_child);

void gates_finish(struct gates *gates, const struct gates_ending *ending);

/* A gate that could not be checked has not passed. */
static inline bool gate_has_passed(const struct gate *gate)
{
	return !gate->violation_count && !gate->doubt[0];
}

bool gates_have_passed(const struct gates *gates);

void gates_release(struct gates *gates);
