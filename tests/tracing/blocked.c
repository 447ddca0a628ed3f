/*
 * blocked write|writev|recv reset|signal|timeout makes a call on a TCP connection that waits with a
 * part done, until a line of input brings about that ending. It prints what the call returns, and
 * after a reset also what the next one does.
 */
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { PIECES = 256, PIECE_BYTES = 128 << 10 };

static char data[PIECES * PIECE_BYTES];
static int own, peer;
static pthread_t main_thread;
static _Atomic int has_returned;

static void do_nothing(int number)
{
	(void)number;
}

static void *end_at_input(void *ending)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	if (getchar() == EOF)
		_exit(1);
	if (!strcmp(ending, "signal")) {
		/* A signal between two calls for the rest ends neither, like one before the first.
		 */
		for (; !has_returned; usleep(100000))
			pthread_kill(main_thread, SIGUSR1);
	} else if (!strcmp(ending, "reset")) {
		setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			   sizeof(struct linger));
		close(peer);
	}
	return NULL;
}

static void connect_to_self(void)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), bytes = 16 << 10;

	own = socket(AF_INET, SOCK_STREAM, 0);
	setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
	setsockopt(own, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof(bytes));
	if (bind(listener, (void *)&address, sizeof(address)) || listen(listener, 1) ||
	    getsockname(listener, (void *)&address, &(socklen_t){ sizeof(address) }) ||
	    connect(own, (void *)&address, sizeof(address)))
		_exit(1);
	peer = accept(listener, NULL, NULL);
}

static void call_and_print(const char *call)
{
	struct iovec pieces[PIECES];

	for (size_t i = 0; i < PIECES; i++)
		pieces[i] = (struct iovec){ data + i * PIECE_BYTES, PIECE_BYTES };
	ssize_t result = !strcmp(call, "write")	 ? write(own, data, sizeof(data)) :
			 !strcmp(call, "writev") ? writev(own, pieces, PIECES) :
						   recv(own, data, sizeof(data), MSG_WAITALL);

	has_returned = 1;
	dprintf(1, "%s\n", result > 0 ? "a part" : result ? strerrorname_np(errno) : "nothing");
}

int main(int count, char **words)
{
	struct timeval limit = { .tv_sec = 1 };
	pthread_t thread;

	if (count != 3)
		return 2;
	connect_to_self();
	signal(SIGUSR1, do_nothing);
	if (!strcmp(words[1], "recv"))
		send(peer, data, 100, 0);
	for (int i = 0; i < 2 && !strcmp(words[2], "timeout"); i++)
		setsockopt(own, SOL_SOCKET, i ? SO_RCVTIMEO : SO_SNDTIMEO, &limit, sizeof(limit));
	main_thread = pthread_self();
	pthread_create(&thread, NULL, end_at_input, words[2]);
	dprintf(1, "ready\n");
	call_and_print(words[1]);
	if (!strcmp(words[2], "reset"))
		call_and_print(words[1]);
	pthread_join(thread, NULL);
	return 0;
}
