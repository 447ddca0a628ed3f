/*
 * Whatever a module's unwind tables hold, finding a rule ends, and reads nothing outside them. An
 * input is .eh_frame_hdr and then .eh_frame, as they lie in memory.
 */
#include <stdlib.h>
#include <string.h>

#include "fuzzer.h"
#include "preload/unwind/cfi.h"

enum { TABLE_AT = 12, ENTRY_BYTES = 8, MAX_FUNCTIONS = 32 };

static void check_rule(struct rule rule)
{
	if (rule.kind > RULE_CALL || (rule.kind == RULE_CALL && (rule.return_in >= SAVED_NOWHERE ||
								 rule.fp_in > SAVED_NOWHERE)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const ElfW(Phdr) segments[] = { { .p_type = PT_LOAD, .p_flags = PF_R, .p_filesz = size },
					{ .p_type = PT_GNU_EH_FRAME } };
	struct image image = { .bias = (uintptr_t)data, .segments = segments, .segment_count = 2 };

	check_rule(cfi_rule_at(&image, 0, DWARF_FP));
	check_rule(cfi_rule_at(&image, UINTPTR_MAX, DWARF_BX));
	/* The addresses are in the functions that the header lists, or few would find a rule. */
	for (size_t i = 0; i < MAX_FUNCTIONS && TABLE_AT + (i + 1) * ENTRY_BYTES <= size; i++) {
		int32_t function;

		memcpy(&function, data + TABLE_AT + i * ENTRY_BYTES, sizeof(function));
		for (uintptr_t offset = 0; offset < 1 << 20; offset = 5 * offset + 1)
			check_rule(
				cfi_rule_at(&image, (uintptr_t)data + function + offset, DWARF_FP));
	}
	return 0;
}
