/* Reads JSON dumps, as the library wrote them or as other tools have since saved them. */
#pragma once

#include "base/writer.h"
#include "report/snapshot.h"

struct dump {
	char *text;
	size_t length;
	size_t *starts; /* of each snapshot in the text */
	size_t count;
	struct json_t *last;  /* kept parsed, since it is most often the one that is wanted */
	size_t skipped_parts; /* that are no snapshot, or only the beginning of one */
	size_t first_skipped_line;
};

/* Fills a zeroed dump, or writes why there is no snapshot in the file. Release it either way. */
bool dump_load(struct dump *dump, int fd, struct writer *why);

/* The same for a dump that has only its text, which is from malloc and terminated. */
bool dump_find_snapshots(struct dump *dump, struct writer *why);

/* Fills a zeroed snapshot, or writes why not. Release it either way. */
bool dump_read(const struct dump *dump, size_t index, struct snapshot *snapshot,
	       struct writer *why);

void dump_release(struct dump *dump);
