/* What `heapledger run` says when the program has ended. */
#pragma once

#include "base/options.h"
#include "cli/run/child.h"
#include "cli/run/collector.h"
#include "cli/run/gates.h"

struct outcome {
	/* Set by the caller. */
	const struct options *options;
	struct child *child;
	const char *program;
	struct gates *gates;
	bool is_go; /* its runtime exits by a raw system call, which leaves a dead ledger */
	bool directory_is_from_flag;
	bool all_rows;
	bool children_in_full;

	struct snapshot main; /* of the process that was started; zeroed if it left no figures */
	enum ending main_ending;
	char main_ledger[PATH_MAX]; /* "" if there is no such file */
	bool complete;
	size_t snapshot_count;
	struct survivors survivors;
	struct program_total *programs; /* its children, by name */
	size_t program_count;
};

/* Takes the figures of processes that end. Leave the outcome alone until outcome_report. */
void outcome_follow(struct outcome *outcome, struct collector *collector);

/* Gathers the rest, finishes the gates, and writes what the processes have not written. */
void outcome_report(struct outcome *outcome, struct collector *collector);

/* The name of the child with the highest peak, or NULL if there was none. */
const char *outcome_largest_child(const struct outcome *outcome, int64_t *pid, int64_t *peak_bytes);

void outcome_release(struct outcome *outcome);
