#include "preload/python/layouts.h"

#include <stddef.h>

#include "base/compiler.h"

/* clang-format off */
static const struct python_layout layouts[] = {
	{ .minor = 9, .calls = CALLS_ONE_EACH, .lines = LINES_LNOTAB, .header_bytes = 16,
	  .thread = { .frame = 24, .id = 176 },
	  .frame = { .previous = 24, .code = 32, .position = 104, .position_unit = 1 },
	  .code = { 176, .name = 112, .file = 104, .first_line = 40, .line_table = 120 },
	  .string = { 48, 72, 2 }, .keys = { 168, 8 } },
	{ .minor = 10, .calls = CALLS_ONE_EACH, .lines = LINES_RANGES, .header_bytes = 16,
	  .thread = { .frame = 24, .id = 176 },
	  .frame = { .previous = 24, .code = 32, .position = 96, .position_unit = 2 },
	  .code = { 176, .name = 112, .file = 104, .first_line = 40, .line_table = 120 },
	  .string = { 48, 72, 2 }, .keys = { 168, 8 } },
	{ .minor = 11, .calls = CALLS_BY_CFRAME, .lines = LINES_LOCATIONS, .header_bytes = 16,
	  .thread = { .frame = 56, .has_cframe = true, .cframe = 8, .id = 152 },
	  .frame = { .previous = 48, .code = 32, .position = 56, .owner = 69 },
	  .code = { 184, .name = 128, .file = 112, .first_line = 72, .line_table = 136,
		    .first_traceable = 168 },
	  .string = { 48, 72, 2 }, .keys = { 120, 0x010303 } },
	{ .minor = 12, .calls = CALLS_BY_ENTRY_FRAME, .lines = LINES_LOCATIONS, .header_bytes = 16,
	  .thread = { .frame = 56, .has_cframe = true, .cframe = 0 },
	  .frame = { .previous = 8, .code = 0, .position = 56, .owner = 70 },
	  .code = { 192, .name = 128, .file = 112, .first_line = 68, .line_table = 136,
		    .first_traceable = 176 },
	  .string = { 40, 56, 2 }, .keys = { 120, 0x010303 } },
	{ .minor = 13, .calls = CALLS_BY_ENTRY_FRAME, .lines = LINES_LOCATIONS, .header_bytes = 16,
	  .thread = { .frame = 72 },
	  .frame = { .previous = 8, .code = 0, .position = 56, .owner = 70 },
	  .code = { 200, .name = 128, .file = 112, .first_line = 68, .line_table = 136,
		    .first_traceable = 184 },
	  .string = { 40, 56, 2 }, .keys = { 120, 0x010303 } },
	{ .minor = 14, .calls = CALLS_BY_ENTRY_FRAME, .lines = LINES_LOCATIONS, .header_bytes = 16,
	  .thread = { .frame = 72 },
	  .frame = { .previous = 8, .code = 0, .position = 56, .owner = 74 },
	  .code = { 208, .name = 128, .file = 112, .first_line = 68, .line_table = 136,
		    .first_traceable = 192 },
	  .string = { 40, 56, 2 }, .keys = { 120, 0x010303 } },
	{ .minor = 14, .is_free_threaded = true, .calls = CALLS_BY_ENTRY_FRAME,
	  .lines = LINES_LOCATIONS, .header_bytes = 32,
	  .thread = { .frame = 72 },
	  .frame = { .previous = 8, .code = 0, .position = 56, .owner = 78, .copy_index = 72 },
	  .code = { 232, .name = 144, .file = 128, .first_line = 84, .line_table = 152,
		    .first_traceable = 208, .copies = 224 },
	  .string = { 56, 72, 8 }, .keys = { 120, 0x010303 } },
};
/* clang-format on */

const struct python_layout *python_layout_of(unsigned minor, bool is_free_threaded)
{
	for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++)
		if (layouts[i].minor == minor && layouts[i].is_free_threaded == is_free_threaded)
			return &layouts[i];
	return NULL;
}
