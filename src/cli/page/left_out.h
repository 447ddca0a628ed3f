/* The largest process that a page does not cover, for a warning if that held more. */
#pragma once

#include <jansson.h>

#include "ledger/format.h"
#include "report/snapshot.h"

struct target;

struct left_out {
	char command[NAME_BYTES];
	int64_t pid, bytes;	/* its peak, with what it inherited; 0 if there is none */
	int64_t together_bytes; /* the most that all such processes were seen to hold at once */
};

void left_out_offer(struct left_out *left_out, const char *command, int64_t pid, int64_t bytes);

/* Offers the descendants of a ledger's process. */
void left_out_look(struct left_out *left_out, struct target *target);

/* A JSON string, or NULL unless they held more than the snapshot's process or tree ever did. */
json_t *left_out_warning(const struct left_out *left_out, const struct snapshot *snapshot);
