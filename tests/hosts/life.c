/* The first and the last moments of a process. */
#include <semaphore.h>
#include <setjmp.h>
#include <sys/time.h>

#include "host.h"

static void *small, *big, *freed_by_destructor;

static void allocate_early(void)
{
	small = take(6);
	big = tallied(calloc(1, 4 << 20), 4 << 20);
}

static void before_constructors(void)
{
	CHECK(is_filled(big, 0, 4 << 20));
	small = tallied(realloc(small, 1 << 20), 1 << 20);
	CHECK(is_filled(small, 'x', 6));
	free(small);
	free(big);
}

static void nothing(void)
{
}

/* The first allocation is then libc's, with its list of exit handlers locked. */
static void fill_exit_list(void)
{
	for (int i = 0; i < 100; i++)
		CHECK(atexit(nothing) == 0);
}

static void first_call_in_atexit(void)
{
	churn(64);
}

static __attribute__((destructor)) void destroy(void)
{
	if (!freed_by_destructor)
		return;
	free(freed_by_destructor);
	churn(30);
	print_tally();
}

static void in_destructor(void)
{
	freed_by_destructor = take(1000);
}

static void churn_and_print(int status, void *unused)
{
	(void)status;
	(void)unused;
	churn(1 << 20);
	free(small);
	print_tally();
}

/* A handler that is registered this early runs after every destructor. */
static void register_last_handler(void)
{
	CHECK(on_exit(churn_and_print, NULL) == 0);
}

static void after_destructors(void)
{
	small = take(100);
}

static void leave(void)
{
	if (!strcmp(arguments[0], "_exit"))
		_exit(5);
	if (!strcmp(arguments[0], "_Exit"))
		_Exit(5);
	if (!strcmp(arguments[0], "quick_exit"))
		quick_exit(5);
	exit(5);
}

static void way_out(void)
{
	take(100);
	print_tally();
	leave();
}

static void *way_out_on_thread(void *unused)
{
	way_out();
	return unused;
}

static void way_out_on_smallest_stack(void)
{
	join_thread(start_small_thread(way_out_on_thread, NULL));
}

static void _exit_in_exit_handler(void)
{
	CHECK(atexit(way_out) == 0);
	exit(0);
}

static void *churn_for_ever(void *size)
{
	for (;;)
		free(malloc((size_t)size));
	return NULL;
}

static void way_out_among_busy_threads(void)
{
	for (size_t size = 100; size <= 100000; size *= 10)
		start_thread(churn_for_ever, (void *)size);
	way_out();
}

static void leave_in_handler(int number)
{
	/* As crash handlers do. */
	if (arguments[1])
		sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	leave();
}

static void *idle(void *unused)
{
	return unused;
}

/* With such a size and a second thread, the allocator holds a lock for most of the time. */
static void *interrupt_malloc(void *handler)
{
	join_thread(start_thread(idle, NULL));
	take(100);
	print_tally();
	CHECK(sigaction(SIGPROF, &(struct sigaction){ .sa_handler = handler }, NULL) == 0);
	CHECK(setitimer(ITIMER_PROF, &(struct itimerval){ .it_value.tv_usec = 2000 }, NULL) == 0);
	return churn_for_ever((void *)100000);
}

static void way_out_from_inside_malloc(void)
{
	interrupt_malloc(leave_in_handler);
}

static sigjmp_buf before_malloc;

static void jump_back(int number)
{
	siglongjmp(before_malloc, number);
}

static void way_out_after_jump_from_malloc(void)
{
	if (!sigsetjmp(before_malloc, true))
		interrupt_malloc(jump_back);
	leave();
}

static sem_t parked;

static void park(int number)
{
	(void)number;
	sem_post(&parked);
	for (;;)
		pause();
}

static void *park_in_malloc(void *timer)
{
	pthread_sigmask(SIG_UNBLOCK, timer, NULL);
	return interrupt_malloc(park);
}

static void way_out_beside_thread_parked_in_malloc(void)
{
	sigset_t timer;

	CHECK(sem_init(&parked, 0, 0) == 0);
	sigemptyset(&timer);
	sigaddset(&timer, SIGPROF);
	pthread_sigmask(SIG_BLOCK, &timer, NULL);
	start_thread(park_in_malloc, &timer);
	CHECK(sem_wait(&parked) == 0);
	leave();
}

static void killed(void)
{
	take(100);
	print_tally();
	raise(SIGKILL);
}

SCENES(EARLY_SCENE(before_constructors, allocate_early),
       EARLY_SCENE(first_call_in_atexit, fill_exit_list), SCENE(in_destructor),
       EARLY_SCENE(after_destructors, register_last_handler), SCENE(way_out),
       SCENE(way_out_on_smallest_stack), SCENE(_exit_in_exit_handler),
       SCENE(way_out_among_busy_threads), SCENE(way_out_from_inside_malloc), SCENE(killed),
       SCENE(way_out_after_jump_from_malloc), SCENE(way_out_beside_thread_parked_in_malloc),
       { "way_out_before_constructors", NULL, way_out });
