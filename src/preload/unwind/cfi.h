/* Runs DWARF's call frame instructions. No instruction jumps, so the time is bounded. */
#pragma once

#include "preload/unwind/eh_frame.h"
#include "preload/unwind/rule.h"

/*
 * The rule that holds at the address. Safe with any bytes in the tables. Its `fp_in` and `fp_words`
 * are about the register `followed`, which is DWARF_FP or DWARF_BX.
 */
struct rule cfi_rule_at(const struct image *image, uintptr_t address, unsigned followed);
