/*
 * The arithmetic of sampling by bytes. The distance between samples is drawn from an exponential
 * distribution, so a block of s bytes is sampled with the chance p = 1 - exp(-s / period), whatever
 * came before it, and stands for 1 / p blocks.
 *
 * It is all in integers, because floating point would raise flags that the program can see or trap.
 */
#pragma once

#include "ledger/recorder_format.h"

struct sample_weight {
	amount estimate;  /* as in struct stack */
	int64_t variance; /* of the bytes, in `variance_unit` */
};

/* An empty block is sampled as if it had one byte. */
static ALWAYS_INLINE uint64_t sample_bytes_of(uint64_t size)
{
	return size ? size : 1;
}

/* A period of 0 samples every block. A period is at most 1 GiB. */
struct sample_weight sample_weight_of(uint64_t size, uint64_t period_bytes, uint64_t variance_unit);

/* The bytes until the next sample. `state` is that of the random numbers, and may be any value. */
int64_t sample_draw_distance(uint64_t *state, uint64_t period_bytes);
