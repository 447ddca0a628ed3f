/* Reads the call instruction of a frame, on x86-64 and AArch64. */
#pragma once

#include <gelf.h>
#include <stdint.h>

/*
 * The symbol of another module that the instruction at the address calls, or NULL. The stack itself
 * may not have that function: setenv, for one, ends in a jump to a function with no public name.
 */
const char *call_target_import(Elf *elf, uint64_t address);
