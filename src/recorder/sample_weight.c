#include "recorder/sample_weight.h"

typedef unsigned __int128 wide;

/* Fractions have this many bits after the point. */
enum { POINT = 62 };
#define ONE (UINT64_C(1) << POINT)

/* From this many periods on, the chance of a miss is below 2^-46. */
enum { CERTAIN_PERIODS = 32 };

static uint64_t times(uint64_t a, uint64_t b)
{
	return (uint64_t)((wide)a * b >> POINT);
}

/* exp(-x) is exp(-x / 1024) squared ten times, and four terms of the series give the latter. */
static uint64_t chance_of_miss(uint64_t bytes, uint64_t period_bytes)
{
	enum { SQUARINGS = 10 };
	uint64_t y = (ONE >> SQUARINGS) / period_bytes * bytes;
	uint64_t chance = ONE - times(y, ONE - times(y, ONE - y / 3) / 2);

	for (int i = 0; i < SQUARINGS; i++)
		chance = times(chance, chance);
	return chance;
}

struct sample_weight sample_weight_of(uint64_t size, uint64_t period_bytes, uint64_t variance_unit)
{
	enum { WEIGHT_POINT = 24 };

	if (size >= CERTAIN_PERIODS * period_bytes)
		return (struct sample_weight){ { COUNT_UNIT, (int64_t)size }, 0 };
	uint64_t miss = chance_of_miss(sample_bytes_of(size), period_bytes);
	uint64_t weight = (uint64_t)(((wide)ONE << WEIGHT_POINT) / (ONE - miss));
	uint64_t half = UINT64_C(1) << (WEIGHT_POINT - 1);
	uint64_t count = (weight * COUNT_UNIT + half) >> WEIGHT_POINT;
	uint64_t bytes = (weight * size + half) >> WEIGHT_POINT;

	return (struct sample_weight){ { (int64_t)count, (int64_t)bytes },
				       (int64_t)((wide)times(bytes, miss) * bytes /
						 variance_unit) };
}

/* This is SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
	uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);

	value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
	return value ^ value >> 31;
}

/* The distance is -ln(u) periods, for a uniform u. Each squaring gives one more bit of log2(u). */
int64_t sample_draw_distance(uint64_t *state, uint64_t period_bytes)
{
	enum { LOG_BITS = 16 };
	const uint64_t ln_2 = UINT64_C(0x2c5c85fdf473de6b);
	uint64_t random = next_random(state) | 1;
	int zeros = __builtin_clzl(random);
	uint64_t mantissa = random << zeros >> 1, log = 0;

	for (int i = 0; i < LOG_BITS; i++) {
		mantissa = times(mantissa, mantissa);
		log = 2 * log + (mantissa >> 63);
		mantissa >>= mantissa >> 63;
	}
	/* The bits that were not computed are random, so that any byte can be hit. */
	uint64_t minus_log = (((uint64_t)(zeros + 1) << LOG_BITS) - log - 1) << LOG_BITS |
			     next_random(state) >> (64 - LOG_BITS);

	return (int64_t)((wide)times(minus_log, ln_2) * period_bytes >> 2 * LOG_BITS);
}
