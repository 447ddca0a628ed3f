/* Runs DWARF's call frame instructions. No instruction jumps, so the time is bounded. */
#pragma once

#include "preload/unwind/eh_frame.h"
#include "preload/unwind/rule.h"

/* The rule that holds at the address. Safe with any bytes in the tables. */
struct rule cfi_rule_at(const struct eh_frame *tables, uintptr_t address);
