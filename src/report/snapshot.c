#include "report/snapshot.h"

#include "base/os.h"

bool snapshot_same_process(const struct snapshot *one, const struct snapshot *other)
{
	const int64_t ms = NS_PER_SECOND / 1000;

	return one->pid == other->pid && one->start_ns / ms == other->start_ns / ms;
}
