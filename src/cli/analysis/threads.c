/* Threads that pile up. Their stacks are not heap, so the history alone does not show them. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"
#include "cli/common/array.h"
#include "cli/explain/finders.h"

enum { LEAST_PILE = 32, MANY_THREADS = 200, EPOCHS = 128 };

/* The rule wants bytes, and this makes one thread enough for it to notice. */
enum { BYTES_PER_THREAD = 1 << 20 };

struct births {
	int64_t *times_ns; /* since boot */
	size_t count;
};

static void add_birth(struct births *births, int tasks, const char *name)
{
	char path[NAME_MAX + sizeof("/stat")], text[1024];
	enum { FIELDS_AFTER_NAME = 20 };

	snprintf(path, sizeof(path), "%s/stat", name);
	int fd = os_open(tasks, path, 0);
	ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof(text) - 1);

	if (fd >= 0)
		close(fd);
	text[length > 0 ? length : 0] = '\0';
	const char *field = strrchr(text, ')');

	for (int i = 0; field && i < FIELDS_AFTER_NAME; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return;
	births->times_ns = array_grow(births->times_ns, births->count, sizeof(*births->times_ns));
	births->times_ns[births->count++] =
		strtoll(field, NULL, 10) * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

static int compare_times(const void *a, const void *b)
{
	return ORDER(*(const int64_t *)a, *(const int64_t *)b);
}

static struct births read_births(int64_t pid)
{
	struct births births = { 0 };
	char path[64];

	snprintf(path, sizeof(path), "/proc/%ld/task", pid);
	DIR *tasks = opendir(path);

	if (!tasks)
		return births;
	for (const struct dirent *entry; (entry = readdir(tasks));)
		if (entry->d_name[0] != '.')
			add_birth(&births, dirfd(tasks), entry->d_name);
	closedir(tasks);
	array_sort(births.times_ns, births.count, sizeof(*births.times_ns), compare_times);
	return births;
}

/* Judges how many of the present threads there were at each moment since `from_ns`. */
static struct trend trend_since(const struct births *births, int64_t from_ns, int64_t now_ns)
{
	struct history_row epochs[EPOCHS];
	int64_t width_ns = (now_ns - from_ns) / EPOCHS;
	size_t born = 0;

	for (int i = 0; i < EPOCHS; i++) {
		int64_t start_ns = from_ns + i * width_ns;

		while (born < births->count && births->times_ns[born] <= start_ns)
			born++;
		epochs[i] = (struct history_row){ .start_ns = start_ns,
						  .end_ns = start_ns + width_ns,
						  .low_bytes = (int64_t)born * BYTES_PER_THREAD,
						  .high_bytes = (int64_t)born * BYTES_PER_THREAD };
	}
	return trend_of((struct series){ epochs, EPOCHS }, 0);
}

static const struct summary_row *fullest_pool(const struct snapshot *snapshot, int64_t *threads)
{
	const struct summary_row *pools = snapshot->tables[TABLE_POOL].rows, *fullest = NULL;

	*threads = 0;
	for (size_t i = 0; i < snapshot->tables[TABLE_POOL].count; i++) {
		*threads += pools[i].threads_live;
		if (!fullest || pools[i].threads_live > fullest->threads_live)
			fullest = &pools[i];
	}
	return fullest;
}

void find_piling_threads(struct explanation *explanation)
{
	int64_t threads, now_ns = os_clock_ns(CLOCK_BOOTTIME);
	const struct summary_row *pool = fullest_pool(explanation->snapshot, &threads);

	if (!explanation->can_watch || !pool || pool->threads_live < LEAST_PILE)
		return;
	struct births births = read_births(explanation->pid);
	int64_t start_ns = births.count ? births.times_ns[0] : now_ns;
	struct trend trend = trend_since(&births, start_ns, now_ns);
	int64_t added = trend.grown_bytes / BYTES_PER_THREAD, lasted_ns = now_ns - trend.since_ns;

	free(births.times_ns);
	/* Where threads come and go, the survivors are all young, which looks like a late rise. */
	if (trend.kind != TREND_GROWING || added < LEAST_PILE ||
	    (pool->threads_exited > added / 4 && lasted_ns < (now_ns - start_ns) / 4 * 3))
		return;
	struct finding *finding = explanation_add(explanation, "threads");

	finding->since_ns = os_clock_ns(CLOCK_REALTIME) - lasted_ns;
	say(&finding->text,
	    "Threads are piling up: it has %s, and has gained about %s at an even rate since %s.",
	    human_count((int64_t)births.count).text, human_count(added).text,
	    explanation_clock(explanation, finding->since_ns).text);
	say(&finding->text, "Pool %s has %s of them.", pool->pool,
	    human_count(pool->threads_live).text);
	say(&finding->next_step, "Find what they wait for. This stops the process for a moment:");
	say(&finding->next_command, "gdb -p %ld -batch -ex 'thread apply all bt'",
	    explanation->pid);
}

/* The ledger does not say when each thread began, so this only states the count. */
void find_many_threads(struct explanation *explanation)
{
	int64_t threads;
	const struct summary_row *pool = fullest_pool(explanation->snapshot, &threads);

	if (explanation->can_watch || !pool || threads < MANY_THREADS)
		return;
	struct finding *finding = explanation_add(explanation, "many_threads");

	say(&finding->text,
	    "It had %s threads, %s of them in pool %s. Their stacks are not heap, so if that is more than it should have, threads were piling up.",
	    human_count(threads).text, human_count(pool->threads_live).text, pool->pool);
	say(&finding->next_step, "Find what keeps the threads of pool %s from ending.", pool->pool);
}
