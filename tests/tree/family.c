/*
 * Each process of this program connects to the Unix socket in argv[1], says its pid, and does what
 * the test tells it, one line at a time. It ends when the connection does.
 */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "heapledger.h"

enum { SLOTS = 1 << 18, LEAK_PAUSE_MS = 2 };

struct order {
	char where[16], verb[16], pool[32], event[32];
	long first, count, bytes;
	sem_t done;
};

static void *slots[SLOTS];
static char **arguments;
static int connection = -1;

static void require(int condition, const char *what)
{
	if (condition)
		return;
	perror(what);
	_exit(1);
}

static void say(long number)
{
	char line[32];
	int length = snprintf(line, sizeof(line), "%ld\n", number);

	require(write(connection, line, length) == length, "write");
}

static void introduce(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	close(connection);
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", arguments[1]);
	connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	require(!connect(connection, (struct sockaddr *)&address, sizeof(address)), "connect");
	say(getpid());
}

static void *load_block(long bytes)
{
	return memset(malloc(bytes), 1, bytes);
}

static void *cache_block(long bytes)
{
	return memset(malloc(bytes), 2, bytes);
}

static void *resize_block(void *block, long bytes)
{
	return realloc(block, bytes);
}

static void leak_blocks(long bytes)
{
	struct pollfd next_order = { connection, POLLIN, 0 };

	for (long i = SLOTS / 2; i < SLOTS && !poll(&next_order, 1, LEAK_PAUSE_MS); i++)
		slots[i] = malloc(bytes);
}

static void map_pages(long bytes)
{
	void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(pages != MAP_FAILED, "mmap");
}

static void use_heap(const struct order *order)
{
	heapledger_set_pool(order->pool);
	heapledger_event_t before = heapledger_use_event(heapledger_event(order->event));

	for (long i = order->first; i < order->first + order->count; i++) {
		if (!strcmp(order->verb, "load"))
			slots[i] = load_block(order->bytes);
		else if (!strcmp(order->verb, "cache"))
			slots[i] = cache_block(order->bytes);
		else if (!strcmp(order->verb, "resize"))
			slots[i] = resize_block(slots[i], order->bytes);
		else if (!strcmp(order->verb, "claim"))
			heapledger_claim(slots[i]);
		else
			free(slots[i]);
	}
	heapledger_use_event(before);
	heapledger_set_pool("main");
}

static void *run_thread(void *argument)
{
	struct order *order = argument;
	int stays = !strcmp(order->where, "staying");

	use_heap(order);
	sem_post(&order->done);
	if (stays)
		for (;;)
			pause();
	return NULL;
}

static void use_heap_in_thread(struct order *order)
{
	pthread_t thread;

	sem_init(&order->done, 0, 0);
	require(!pthread_create(&thread, NULL, run_thread, order), "pthread_create");
	sem_wait(&order->done);
	if (strcmp(order->where, "staying") != 0)
		pthread_join(thread, NULL);
}

static void start_child(const char *verb)
{
	pid_t child = -1;

	if (!strcmp(verb, "spawn"))
		posix_spawn(&child, arguments[0], NULL, NULL, arguments, environ);
	else
		child = strcmp(verb, "fork") ? _Fork() : fork();
	require(child >= 0, verb);
	if (child)
		say(0);
	else
		introduce();
}

static void obey(struct order *order)
{
	if (!strcmp(order->where, "child")) {
		start_child(order->verb);
		return;
	}
	if (!strcmp(order->verb, "map"))
		map_pages(order->bytes);
	else if (!strcmp(order->where, "main"))
		use_heap(order);
	else if (strcmp(order->verb, "leak") != 0)
		use_heap_in_thread(order);
	say(0);
	if (!strcmp(order->verb, "leak"))
		leak_blocks(order->bytes);
}

int main(int argc, char **argv)
{
	static struct order order;
	char line[256];
	ssize_t length;

	require(argc == 2 && heapledger_is_active(), "the socket or the library is missing");
	arguments = argv;
	signal(SIGCHLD, SIG_IGN);
	heapledger_set_pool("main");
	introduce();
	while ((length = read(connection, line, sizeof(line) - 1)) > 0) {
		line[length] = '\0';
		require(sscanf(line, "%15s %15s %31s %31s %ld %ld %ld", order.where, order.verb,
			       order.pool, order.event, &order.first, &order.count,
			       &order.bytes) == 7,
			line);
		obey(&order);
	}
	return 0;
}
