/* Cases of how a process waits, forks and ends. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

static void exit_while_holding(void)
{
	void *volatile block = malloc(40);

	exit(block ? 0 : STATUS_BROKEN);
}

static void *outlive_main(void *main_thread)
{
	require(!pthread_join((pthread_t)main_thread, NULL));
	leak_block();
	return NULL;
}

/* The process exits when its last thread ends. */
static void end_main_thread(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, outlive_main, (void *)pthread_self()));
	pthread_exit(NULL);
}

static void exit_now(int number)
{
	(void)number;
	_exit(0);
}

static void exit_in_handler(void)
{
	void *volatile block = malloc(7);

	require(signal(SIGTERM, exit_now) != SIG_ERR && !raise(SIGTERM));
	free(block);
}

static void *churn(void *unused)
{
	for (void *volatile block = NULL;; block = malloc(100))
		free(block);
	return unused;
}

static void start_busy_thread(void)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, churn, NULL));
}

static void fork_and_exit(void)
{
	if (!fork()) {
		free(strdup("child"));
		exit(0);
	}
	require(wait(NULL) > 0);
}

/* Prints its pid, and waits for the end of its input. */
static void wait_for_input(void)
{
	char byte;

	require(dprintf(STDOUT_FILENO, "%d\n", getpid()) > 0 && read(STDIN_FILENO, &byte, 1) >= 0);
}

/* Forks twice, as many daemons do. */
static void become_daemon(void)
{
	require(!daemon(1, 1));
	require(!daemon(1, 1));
	wait_for_input();
}

static void die(void)
{
	raise(SIGKILL);
}

const struct gate_case life_cases[] = {
	{ "exit", exit_while_holding },
	{ "end_main", end_main_thread },
	{ "exit_in_handler", exit_in_handler },
	{ "busy", start_busy_thread },
	{ "fork", fork_and_exit },
	{ "wait", wait_for_input },
	{ "daemon", become_daemon },
	{ "die", die },
	{ 0 },
};
