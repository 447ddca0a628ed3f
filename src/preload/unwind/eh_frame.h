/*
 * Finds the unwind information of an address in a module's .eh_frame, through the sorted table in
 * .eh_frame_hdr. It trusts nothing, and reads only within the module's segments.
 */
#pragma once

#include "preload/sys/image.h"
#include "preload/unwind/cursor.h"

/* A function's FDE (frame description entry), with what its CIE (common information entry) adds. */
struct frame_description {
	uintptr_t function_start;
	uint64_t code_unit;
	int64_t data_unit;
	uint64_t return_register;
	bool is_signal_frame;
	struct cursor common_program, program;
};

enum eh_frame_result { EH_FRAME_FOUND, EH_FRAME_NOT_COVERED, EH_FRAME_DAMAGED };

enum eh_frame_result eh_frame_find(const struct image *image, uintptr_t address,
				   struct frame_description *found);
