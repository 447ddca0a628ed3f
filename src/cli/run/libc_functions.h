/*
 * Tells which of libc's public functions an address belongs to. It reads only what every libc has,
 * so the answer is the same with and without debug information.
 */
#pragma once

#include <gelf.h>
#include <stdint.h>

struct libc_functions;

/* Returns a label from 1 to 254 for an exported name, or 0 if the function is of no interest. */
typedef uint8_t libc_label_fn(const char *name);

/*
 * A private function gets the label of an exported one that ends by jumping to it, since a stack
 * then has no frame of the exported one. A file that cannot be read gives no labels.
 */
struct libc_functions *libc_functions_read(Elf *elf, libc_label_fn *label_of);

/* The label of the function that holds the address, or 0. */
uint8_t libc_functions_label(const struct libc_functions *functions, uint64_t address);
