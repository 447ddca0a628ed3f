#include "trend/synthetic.h"

#include <math.h>
#include <string.h>

#include "base/os.h"
#include "common/testing.h"

#define MIB 1048576.0
#define DAY 86400.0

enum {
	MOST_EPOCHS = 192,
	RESERVATION_BYTES = 64 * 1024,
	MOST_STEPS = 3,
	MOST_POINTS_IN_EPOCH = 48
};

/* A level is the sum of these parts. Sizes are in bytes, and times in seconds. */
struct recipe {
	uint64_t random;
	double life, base;
	double noise, noise_time;     /* its standard deviation, and how long it takes to forget */
	double cache, cache_full_at;  /* it fills evenly */
	double slowing, slowing_time; /* a cache that fills ever more slowly */
	double tooth, tooth_period;   /* it rises evenly and is freed at once */
	double daily, day_peaks[64];  /* no two days have the same peak */
	double phase;		      /* of the sawtooth and of the day */
	double spike, spike_at, spike_time;
	double steps[MOST_STEPS], steps_at[MOST_STEPS];
	double leak, leak_start, leak_step; /* in all; from when; and how much at a time */
	double sample_bytes;		    /* 0 unless the series is a stack's */
	double wander, leaked, next_leak_at;
};

static double uniform(struct recipe *r, double from, double to)
{
	return from + (to - from) * (random_below(&r->random, 1 << 30) + 0.5) / (1 << 30);
}

static double log_uniform(struct recipe *r, double from, double to)
{
	return exp(uniform(r, log(from), log(to)));
}

static double normal(struct recipe *r)
{
	double radius = sqrt(-2 * log(uniform(r, 0, 1)));

	return radius * cos(uniform(r, 0, 2 * M_PI));
}

static void choose_noise(struct recipe *r)
{
	r->noise = r->base * log_uniform(r, 0.005, 0.3);
}

static void choose_wandering(struct recipe *r)
{
	choose_noise(r);
	r->noise_time = r->life / log_uniform(r, 10, 1000);
}

/* It never returns to its level, so by chance it may rise for long. */
static void choose_random_walk(struct recipe *r)
{
	r->noise = r->base * log_uniform(r, 0.05, 0.5);
	r->noise_time = r->life * 10;
}

static void choose_cache(struct recipe *r)
{
	r->cache = r->base * log_uniform(r, 1, 100);
	r->cache_full_at = r->life * uniform(r, 0.05, 0.8);
}

static void choose_slowing_cache(struct recipe *r)
{
	r->slowing = r->base * log_uniform(r, 1, 100);
	r->slowing_time = r->life / log_uniform(r, 6, 50);
}

static void choose_steps(struct recipe *r)
{
	for (int i = (int)uniform(r, 0, MOST_STEPS); i >= 0; i--) {
		r->steps[i] = r->base * uniform(r, 0.2, 2);
		r->steps_at[i] = uniform(r, 0, r->life);
	}
}

static void choose_sawtooth(struct recipe *r)
{
	r->tooth = r->base * log_uniform(r, 0.2, 10);
	r->tooth_period = r->life / log_uniform(r, 3, 300);
}

static void choose_daily(struct recipe *r)
{
	r->life = log_uniform(r, 2 * DAY, 60 * DAY);
	r->daily = r->base * log_uniform(r, 0.2, 5);
	for (size_t i = 0; i < ARRAY_LENGTH(r->day_peaks); i++)
		r->day_peaks[i] = uniform(r, 0.85, 1.15);
}

static void choose_spike(struct recipe *r)
{
	r->spike = r->base * log_uniform(r, 1, 100);
	r->spike_time = r->life * log_uniform(r, 0.005, 0.2);
	r->spike_at = uniform(r, 0, r->life * 0.98 - r->spike_time);
}

/* The estimate of a constant level drifts as sampled blocks are freed and others are sampled. */
static void choose_sampled(struct recipe *r)
{
	r->sample_bytes = log_uniform(r, 4096, MIB);
	r->base = r->sample_bytes * log_uniform(r, 3, 3000);
	r->noise = sqrt(r->base * r->sample_bytes);
	r->noise_time = r->life * log_uniform(r, 0.001, 2);
}

static void choose_sampled_cache(struct recipe *r)
{
	choose_sampled(r);
	r->cache = r->base;
	r->cache_full_at = r->life * uniform(r, 0.05, 0.8);
	r->noise_time = r->cache_full_at;
	r->base = 0;
}

static void choose_leak(struct recipe *r)
{
	r->leak = fmax(r->base * log_uniform(r, 0.1, 30), MIB);
}

static void choose_late_leak(struct recipe *r)
{
	choose_leak(r);
	r->leak_start = r->life - log_uniform(r, fmax(3, r->life / 1000), r->life / 2);
}

static void choose_leak_after_spike(struct recipe *r)
{
	choose_late_leak(r);
	choose_spike(r);
	r->spike_time = (r->life - r->leak_start) * uniform(r, 0.01, 0.3);
	r->spike_at = uniform(r, 0, r->leak_start - r->spike_time);
}

static void choose_leak_beside_cache(struct recipe *r)
{
	choose_cache(r);
	r->cache_full_at *= 0.7;
	r->leak = fmax(r->cache * uniform(r, 0.1, 0.5), 2 * MIB);
}

static void choose_leak_under_sawtooth(struct recipe *r)
{
	choose_sawtooth(r);
	r->tooth_period = r->life / log_uniform(r, 10, 300);
	r->leak = fmax(r->tooth * log_uniform(r, 0.5, 5), MIB);
}

static void choose_leak_under_daily(struct recipe *r)
{
	choose_daily(r);
	r->life = log_uniform(r, 7 * DAY, 60 * DAY);
	r->leak = fmax(r->daily * log_uniform(r, 0.5, 5), MIB);
}

static void choose_leak_in_steps(struct recipe *r)
{
	choose_leak(r);
	r->leak_step = r->leak / log_uniform(r, 6, 50);
}

static void choose_sampled_leak(struct recipe *r)
{
	choose_late_leak(r);
	r->leak_start *= r->phase < 0.5;
	r->sample_bytes = log_uniform(r, 4096, MIB);
	r->leak = r->sample_bytes * log_uniform(r, 40, 4000);
	r->base = r->noise = 0;
}

const struct family families[] = {
	{ "noise", choose_noise, false },
	{ "a level that wanders slowly", choose_wandering, false },
	{ "a random walk", choose_random_walk, false },
	{ "a cache that has filled", choose_cache, false },
	{ "a cache that fills ever more slowly", choose_slowing_cache, false },
	{ "one to three steps", choose_steps, false },
	{ "a sawtooth", choose_sawtooth, false },
	{ "a daily cycle", choose_daily, false },
	{ "a spike that has passed", choose_spike, false },
	{ "sampling noise", choose_sampled, false },
	{ "a cache of 3 to 3,000 samples that has filled", choose_sampled_cache, false },
	{ "a leak", choose_leak, true },
	{ "a late leak", choose_late_leak, true },
	{ "a late leak after a spike", choose_leak_after_spike, true },
	{ "a leak beside a cache", choose_leak_beside_cache, true },
	{ "a leak under a sawtooth", choose_leak_under_sawtooth, true },
	{ "a leak under a daily cycle", choose_leak_under_daily, true },
	{ "a leak in 6 to 50 steps", choose_leak_in_steps, true },
	{ "a leak of 40 to 4,000 samples", choose_sampled_leak, true },
	{ 0 },
};

static double leaked_by(struct recipe *r, double time)
{
	double rate = r->leak / (r->life - r->leak_start);
	double exact = rate * fmax(time - r->leak_start, 0);

	if (r->leak_step)
		return floor(exact / r->leak_step + r->phase) * r->leak_step;
	if (!r->sample_bytes)
		return exact;
	while (r->next_leak_at < exact) {
		r->leaked += r->sample_bytes;
		r->next_leak_at -= r->sample_bytes * log(uniform(r, 0, 1));
	}
	return r->leaked;
}

/* Each call is `passed` seconds later than the one before. */
static double level_at(struct recipe *r, double time, double passed)
{
	double kept = exp(-passed / r->noise_time), day = time / DAY + r->phase;
	double level = r->base + leaked_by(r, time);

	r->wander = r->wander * kept + sqrt(1 - kept * kept) * normal(r);
	/* The sampling error of a cache grows as it fills. */
	level += r->noise * r->wander *
		 (r->cache && r->sample_bytes ? sqrt(fmin(time / r->cache_full_at, 1)) : 1);
	if (r->cache)
		level += r->cache * fmin(time / r->cache_full_at, 1);
	if (r->slowing)
		level += r->slowing * (1 - exp(-time / r->slowing_time));
	if (r->tooth)
		level += r->tooth * fmod(time / r->tooth_period + r->phase, 1);
	if (r->daily)
		level += r->daily * r->day_peaks[(int)day] * (1 - cos(2 * M_PI * day)) / 2;
	if (time > r->spike_at && time < r->spike_at + r->spike_time)
		level += r->spike * (time - r->spike_at) / r->spike_time;
	for (int i = 0; i < MOST_STEPS; i++)
		level += time > r->steps_at[i] ? r->steps[i] : 0;
	return fmax(r->sample_bytes ? round(level / r->sample_bytes) * r->sample_bytes : level, 0);
}

static size_t merge_cheapest(double *starts, size_t count, double now)
{
	size_t best = 0;
	double least = INFINITY;

	for (size_t i = 0; i + 2 < count; i++) {
		double age = now - starts[i + 2] + 0.4;
		double cost = (starts[i + 2] - starts[i]) / (age < now / 8 ? age : now / 8);

		if (cost < least) {
			least = cost;
			best = i;
		}
	}
	memmove(&starts[best + 1], &starts[best + 2], (count - best - 2) * sizeof(*starts));
	return count - 1;
}

/* Epochs that would have been merged anyway are made wide at once, or 60 days would take hours. */
static size_t lay_out_epochs(double *starts, double life)
{
	size_t count = 0;
	double now = 0;

	while (now < life) {
		starts[count++] = now;
		if (count > MOST_EPOCHS)
			count = merge_cheapest(starts, count, now);
		now += fmax(0.1, fmin(life / 400, (life - now) / 30));
	}
	starts[count] = life;
	return count;
}

static void fill_epoch(struct recipe *r, struct history_row *epoch, double from, double to,
		       double *level)
{
	int points = (int)fmin(ceil((to - from) / 0.02), MOST_POINTS_IN_EPOCH);
	double low = *level, high = *level;

	for (int i = 1; i <= points; i++) {
		*level = level_at(r, from + (to - from) * i / points, (to - from) / points);
		low = fmin(low, *level);
		high = fmax(high, *level);
	}
	if (!r->sample_bytes) {
		low = fmax(floor(low / RESERVATION_BYTES - uniform(r, 0, 1)), 0) *
		      RESERVATION_BYTES;
		high = ceil(high / RESERVATION_BYTES + uniform(r, 0, 1)) * RESERVATION_BYTES;
	}
	*epoch = (struct history_row){ .low_bytes = (int64_t)low,
				       .high_bytes = (int64_t)high,
				       .start_ns = (int64_t)(from * NS_PER_SECOND),
				       .end_ns = (int64_t)(to * NS_PER_SECOND) };
}

static void judge_one(const struct family *family, uint64_t seed, struct errors *errors)
{
	struct recipe r = { .random = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15) };
	struct history_row epochs[MOST_EPOCHS];
	double starts[MOST_EPOCHS + 2], level = 0;

	r.life = log_uniform(&r, 8, 60 * DAY);
	r.base = log_uniform(&r, MIB, 1024 * MIB);
	r.noise = r.base * log_uniform(&r, 0.0003, 0.01);
	r.noise_time = 0.05;
	r.phase = uniform(&r, 0, 1);
	r.wander = normal(&r);
	family->choose(&r);
	struct series series = { epochs, lay_out_epochs(starts, r.life) };

	for (size_t i = 0; i < series.count; i++)
		fill_epoch(&r, &epochs[i], starts[i], starts[i + 1], &level);
	double error =
		r.sample_bytes ? 1.96 * sqrt(level * r.sample_bytes) : TREND_COUNTED_ERROR_BYTES;
	struct trend trend = trend_of(series, (int64_t)error);
	double rate = (double)trend.grown_bytes / (r.life - (double)trend.since_ns / NS_PER_SECOND);
	double true_rate = r.leak / (r.life - r.leak_start);

	if ((trend.kind == TREND_GROWING) != family->leaks)
		errors->verdicts++;
	else if (family->leaks && fabs(rate - true_rate) > true_rate / 4)
		errors->rates++;
}

struct errors synthetic_errors(const struct family *family, long runs)
{
	struct errors errors = { 0 };

	for (long seed = 0; seed < runs; seed++)
		judge_one(family, (uint64_t)seed, &errors);
	return errors;
}
