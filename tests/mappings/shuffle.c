/*
 * Threads map, unmap, replace and move ranges at random, and each keeps a model of its own pieces.
 * The kernel gives one thread the addresses that another has just unmapped. After each round the
 * pieces are printed as "START END KIND". Usage: shuffle SEED
 */
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 3, STEPS = 6000, PIECES = 200, MOST_PAGES = 40 };
enum { ANONYMOUS = 1, SHARED, FILE_BACKED };

/* A piece is within one region of the kernel's, as mremap needs. */
struct piece {
	char *start;
	size_t pages;
	int kind;
};

static struct model {
	struct piece pieces[PIECES + 2];
	size_t count;
	unsigned seed;
} models[THREADS];

static size_t page;
static int file;
static pthread_barrier_t barrier;

static size_t below(struct model *model, size_t limit)
{
	return (size_t)rand_r(&model->seed) % limit;
}

/* Lengths need not be whole pages. */
static size_t ragged(struct model *model, size_t pages)
{
	return pages * page - below(model, 2) * below(model, page);
}

static void add(struct model *model, struct piece piece)
{
	CHECK(piece.start != MAP_FAILED);
	if (piece.pages)
		model->pieces[model->count++] = piece;
}

/* Takes a random part of a random piece out of the model. */
static struct piece take_part(struct model *model)
{
	size_t index = below(model, model->count);
	struct piece whole = model->pieces[index];
	bool is_all = below(model, 2);
	size_t first = is_all ? 0 : below(model, whole.pages);
	size_t pages = is_all ? whole.pages : 1 + below(model, whole.pages - first);

	model->pieces[index] = model->pieces[--model->count];
	add(model, (struct piece){ whole.start, first, whole.kind });
	add(model, (struct piece){ whole.start + (first + pages) * page,
				   whole.pages - first - pages, whole.kind });
	return (struct piece){ whole.start + first * page, pages, whole.kind };
}

static void map(struct model *model, char *at, size_t pages)
{
	static const int flags_of[] = { 0, MAP_PRIVATE | MAP_ANONYMOUS, MAP_SHARED | MAP_ANONYMOUS,
					MAP_PRIVATE };
	int kind = 1 + (int)below(model, 3), fd = kind == FILE_BACKED ? file : -1;
	int flags = flags_of[kind] | (at ? MAP_FIXED : 0);
	size_t bytes = ragged(model, pages), way = below(model, 3);
	char *start = way == 0 ? mmap(at, bytes, PROT_READ, flags, fd, 0) :
		      way == 1 ? mmap64(at, bytes, PROT_READ, flags, fd, 0) :
				 (char *)syscall(SYS_mmap, at, bytes, PROT_READ, flags, fd, 0L);

	add(model, (struct piece){ start, pages, kind });
}

static void unmap(struct model *model, struct piece part)
{
	size_t bytes = ragged(model, part.pages);

	CHECK((below(model, 2) ? munmap(part.start, bytes) :
				 syscall(SYS_munmap, part.start, bytes)) == 0);
}

static void remap(struct model *model, struct piece part, char *to, size_t pages)
{
	int flags = MREMAP_MAYMOVE | (to ? MREMAP_FIXED : 0);
	size_t old_bytes = ragged(model, part.pages), bytes = ragged(model, pages);
	char *start = below(model, 2) ?
			      mremap(part.start, old_bytes, bytes, flags, to) :
			      (char *)syscall(SYS_mremap, part.start, old_bytes, bytes, flags, to);

	add(model, (struct piece){ start, pages, part.kind });
}

static void step(struct model *model)
{
	size_t choice = model->count < 2 ? 0 : model->count > PIECES - 4 ? 2 : below(model, 7);

	if (choice < 2) {
		map(model, NULL, 1 + below(model, MOST_PAGES));
		return;
	}
	if (model->count > PIECES - 4) {
		unmap(model, model->pieces[--model->count]);
		return;
	}
	struct piece part = take_part(model), other;

	if (choice < 4) {
		unmap(model, part);
	} else if (choice == 4) {
		map(model, part.start, part.pages);
	} else if (choice == 5) {
		remap(model, part, NULL, 1 + below(model, MOST_PAGES));
	} else {
		other = take_part(model);
		remap(model, part, other.start, other.pages);
	}
}

/* One thread also moves the break, which glibc leaves alone while the main thread waits. */
static char *break_start;

static void step_break(struct model *model)
{
	char *wanted = break_start + below(model, 100000);

	if (below(model, 2))
		CHECK(brk(wanted) == 0);
	else
		CHECK(sbrk(wanted - (char *)sbrk(0)) != (void *)-1);
}

static void *work(void *argument)
{
	struct model *model = argument;

	free(malloc(1));
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&barrier);
		for (int i = 0; i < STEPS; i++) {
			errno = EDOM;
			step(model);
			if (model == models && i % 10 == 0)
				step_break(model);
			CHECK(errno == EDOM);
		}
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[THREADS];

	CHECK(argc == 2);
	page = (size_t)getpagesize();
	file = memfd_create("shuffled", 0);
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (unsigned i = 0; i < THREADS; i++) {
		models[i].seed = (unsigned)strtoul(argv[1], NULL, 10) * THREADS + i;
		CHECK(pthread_create(&threads[i], NULL, work, &models[i]) == 0);
	}
	/* This also makes stdio take its buffer before the break is ours. */
	printf("%d\n", ROUNDS);
	break_start = sbrk(0);
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
		printf("%lu %lu %d\n", (uintptr_t)break_start, (uintptr_t)sbrk(0), ANONYMOUS);
		for (const struct model *model = models; model < models + THREADS; model++)
			for (const struct piece *at = model->pieces;
			     at < model->pieces + model->count; at++)
				printf("%lu %lu %d\n", (uintptr_t)at->start,
				       (uintptr_t)at->start + at->pages * page, at->kind);
		fflush(stdout);
		check_pause();
	}
	return 0;
}
