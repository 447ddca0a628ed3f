#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/writer.h"
#include "heapledger.h"
#include "ledger/view.h"
#include "preload/crew.h"
#include "report/take.h"

static struct member {
	pthread_t handle;
	sem_t has_step, is_done;
	struct step *step;
} members[MODEL_THREADS];

const struct ledger_view *crew_ledger(void)
{
	static struct ledger_view view;
	struct heapledger_usage usage;
	char path[256];

	if (view.header)
		return &view;
	assert_int_equal(heapledger_global_usage(&usage), 0);
	writer_print(path, sizeof(path), "%s/%d.ledger", getenv("HEAPLEDGER_DIR"), getpid());
	int fd = open(path, O_RDWR);
	void *memory = mmap(NULL, LEDGER_MAX_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	assert_true(memory != MAP_FAILED);
	assert_null(view_open(&view, memory, LEDGER_MAX_BYTES));
	close(fd);
	return &view;
}

void crew_snapshot(struct snapshot *snapshot)
{
	snapshot_release(snapshot);
	assert_null(snapshot_take(snapshot, crew_ledger(), REASON_LIVE));
}

int64_t crew_precision_bytes(void)
{
	return crew_ledger()->header->precision_bytes;
}

size_t crew_ledger_bytes(void)
{
	return (size_t)crew_ledger()->header->used * LEDGER_UNIT_BYTES;
}

static void use_heap(struct step *step)
{
	const char *name = model_events[step->event];
	void *block = (void *)step->handle;

	heapledger_use_event(step->event == MODEL_EVENTS - 1 ? heapledger_global_event(name) :
							       heapledger_event(name));
	if (step->action == DO_ALLOC && step->bytes % 7 == 0)
		assert_int_equal(posix_memalign(&block, (size_t)8 << step->bytes % 11, step->bytes),
				 0);
	else if (step->action == DO_ALLOC)
		block = step->bytes % 2 ? malloc(step->bytes) : calloc(1, step->bytes);
	else if (step->action == DO_REALLOC)
		block = realloc(block, step->bytes);
	else if (step->action == DO_CLAIM)
		heapledger_claim(block);
	else if (step->action == DO_UNCLAIM)
		heapledger_unclaim(block);
	step->handle = (uintptr_t)block;
	if (step->action == DO_FREE)
		free(block);
}

static void *serve(void *context)
{
	struct member *member = context;

	while (sem_wait(&member->has_step) == 0 && member->step->action != DO_EXIT) {
		struct step *step = member->step;

		if (step->action == DO_START || step->action == DO_POOL)
			heapledger_set_pool(model_pools[step->pool]);
		if (step->action == DO_START || step->action == DO_ACCOUNT)
			heapledger_set_account(model_users[step->account],
					       model_hosts[step->account]);
		if (step->action == DO_RESET)
			assert_int_equal(heapledger_reset(), 0);
		else if (step->action >= DO_ALLOC)
			use_heap(step);
		sem_post(&member->is_done);
	}
	return NULL;
}

void crew_perform(struct step *step)
{
	struct member *member = &members[step->thread];

	if (step->action == DO_START) {
		sem_init(&member->has_step, 0, 0);
		sem_init(&member->is_done, 0, 0);
		assert_int_equal(pthread_create(&member->handle, NULL, serve, member), 0);
		step->thread_id = crew_ledger()->header->threads_started;
	}
	member->step = step;
	sem_post(&member->has_step);
	if (step->action == DO_EXIT)
		pthread_join(member->handle, NULL);
	else
		sem_wait(&member->is_done);
}

void crew_run_isolated(void **test)
{
	int status;

	assert_true(heapledger_is_active());
	pid_t child = fork();

	if (child == 0) {
		/* A failure must end the child, not jump back into its copy of the test runner. */
		setenv("CMOCKA_TEST_ABORT", "1", 1);
		((void (*)(void))(*test))();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}
