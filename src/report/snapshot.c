#include "report/snapshot.h"

#include <string.h>

bool snapshot_same_process(const struct snapshot *one, const struct snapshot *other)
{
	const char *a = one->start_time, *b = other->start_time;

	return one->pid == other->pid && (a && b ? !strcmp(a, b) : a == b);
}
