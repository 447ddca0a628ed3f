#include "report/snapshot.h"

#include "base/os.h"

bool snapshot_same_process(const struct snapshot *one, const struct snapshot *other)
{
	return one->pid == other->pid && one->start_ns / NS_PER_MS == other->start_ns / NS_PER_MS;
}
