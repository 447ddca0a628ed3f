/* What `heapledger run` says when the program has ended. */
#pragma once

#include "base/options.h"
#include "cli/run/child.h"
#include "cli/run/collector.h"
#include "ledger/format.h"

struct outcome {
	/* Set by the caller. */
	const struct options *options;
	const struct child *child;
	const char *program;
	bool directory_is_from_flag;
	bool all_rows;
	bool children_in_full;

	struct snapshot main; /* of the process that was started; zeroed if it left no figures */
	enum ending main_ending;
	char main_ledger[PATH_MAX]; /* "" if there is no such file */
	bool complete;
	struct survivors survivors;
	char doubt[NAME_BYTES + 100];	/* why some process may have had a higher peak, or "" */
	struct program_total *programs; /* its children, by name */
	size_t program_count;
	struct program_total *largest; /* of any process */
};

/* Takes the figures of processes that end. Leave the outcome alone until outcome_report. */
void outcome_follow(struct outcome *outcome, struct collector *collector);

/* Gathers the rest, and writes those that the processes have not written themselves. */
void outcome_report(struct outcome *outcome, struct collector *collector);

/* Whether the figures show that no process passed the budget. Says why not. */
bool outcome_is_within(const struct outcome *outcome, int64_t budget_bytes);

void outcome_release(struct outcome *outcome);
