/* What a heap profile counts for each stack. */
#pragma once

enum heap_figure {
	LIVE_BLOCKS,
	LIVE_BYTES,
	ALLOCATED_BLOCKS,
	ALLOCATED_BYTES,
	PEAK_BYTES,	 /* what the stack held when the process was at its peak */
	INHERITED_BYTES, /* live blocks from before a fork */
	MAPPED_BYTES,	 /* these two are of the program's own mappings, and not of the heap */
	RESIDENT_BYTES,
	HEAP_FIGURES
};
