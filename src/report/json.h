#pragma once

#include "base/writer.h"
#include "report/snapshot.h"

#define JSON_FORMAT_NAME "heapledger"
/*
 * A row for each frame of each stack takes 200 bytes. A dump that would have more of them than this
 * lists each frame once, in "shared_frames", and has the later version. The library writes fewer.
 */
enum { JSON_FORMAT_VERSION = 1, JSON_SHARED_FRAMES_VERSION = 2, JSON_MOST_FRAME_ROWS = 250000 };

/* The whole snapshot as one line, with its newline. */
void json_write_snapshot(struct writer *out, const struct snapshot *snapshot);
