/*
 * Calls the functions of entries.S without a pause, and answers each line of input with "ok".
 *
 *   interrupt  have a signal stop a thread within the first bytes of a function
 *   nest       the same, and have a signal on another stack interrupt that handler
 *   resume     let that thread go on, and wait for its result
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* They have the names of functions that an attach hooks. */
long load_word(const long *address) __asm__("munmap");
long branch_on(long value) __asm__("setreuid");
long read_global(void) __asm__("setuid");
long call_other(long value) __asm__("pthread_setname_np");

enum { PAGE_BYTES = 4096, WORD = -77 };

static long *page;
static sem_t has_faulted, may_resume;
static volatile bool nests;

static void *call_all(void *unused)
{
	for (;;)
		if ((int)branch_on(0) != -2 || (int)branch_on(1) != -3 ||
		    (int)read_global() != -4 || (int)call_other(1) != -6)
			abort();
	return unused;
}

static void await_resume(int number)
{
	if (nests && number == SIGSEGV) {
		raise(SIGUSR1);
		return;
	}
	sem_post(&has_faulted);
	while (sem_wait(&may_resume) != 0)
		;
	mprotect(page, PAGE_BYTES, PROT_READ);
}

static void *fault(void *unused)
{
	static char stack[128 << 10];

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	if ((int)load_word(page) != WORD)
		abort();
	return unused;
}

int main(void)
{
	pthread_t caller, faulter = 0;

	page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	*page = WORD;
	sem_init(&has_faulted, 0, 0);
	sem_init(&may_resume, 0, 0);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = await_resume }, NULL);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = await_resume, .sa_flags = SA_ONSTACK }, NULL);
	pthread_create(&caller, NULL, call_all, NULL);
	for (char line[32]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
		if (!strcmp(line, "interrupt\n") || !strcmp(line, "nest\n")) {
			nests = line[0] == 'n';
			mprotect(page, PAGE_BYTES, PROT_NONE);
			pthread_create(&faulter, NULL, fault, NULL);
			sem_wait(&has_faulted);
		} else if (!strcmp(line, "resume\n")) {
			sem_post(&may_resume);
			pthread_join(faulter, NULL);
		}
		puts("ok");
	}
	_exit(0);
}
