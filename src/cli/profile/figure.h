/* What a heap profile counts for each stack. */
#pragma once

enum heap_figure {
	LIVE_BLOCKS,
	LIVE_BYTES,
	ALLOCATED_BLOCKS,
	ALLOCATED_BYTES,
	PEAK_BYTES, /* what the stack held when the process was at its peak */
	HEAP_FIGURES
};
