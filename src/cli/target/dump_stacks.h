/* A dump spells its call stacks out as rows of frames. This turns them back into addresses. */
#pragma once

#include "base/writer.h"
#include "report/snapshot.h"

/* Also puts both tables in order, whatever tool has sorted the dump. Or writes why it cannot. */
bool dump_link_stacks(struct snapshot *snapshot, struct writer *why);
