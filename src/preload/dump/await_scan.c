#include "preload/dump/await_scan.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/inbox_format.h"
#include "base/os.h"
#include "base/writer.h"
#include "preload/state/config.h"
#include "preload/sys/sigmask.h"

static bool find_socket(struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return config.collect_path[0] && writer_print(address->sun_path, sizeof(address->sun_path),
						      "%s" INBOX_SCAN_SUFFIX, config.collect_path);
}

/* Returns 0 if there is no such socket. */
static int64_t last_tick_ns(const struct sockaddr_un *address)
{
	struct stat status = { 0 };

	os_call(SYS_newfstatat, AT_FDCWD, address->sun_path, &status, 0);
	return status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec;
}

bool scan_is_wanted(void)
{
	struct sockaddr_un address;

	return find_socket(&address) && last_tick_ns(&address);
}

/* Once the run has ended, anybody may make a socket of that name. */
static bool is_trusted(long fd)
{
	struct ucred peer = { 0 };
	socklen_t length = sizeof(peer);

	return os_call(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
	       (!peer.uid || peer.uid == os_call(SYS_geteuid));
}

/* Returns the answer, or 0. It counts waits, since the clock also runs while we are stopped. */
static uint64_t ask(long fd, const struct sockaddr_un *address, const void *message, long bytes)
{
	uint64_t answer = 0;
	int64_t known_ns = 0;

	if (os_call(SYS_sendto, fd, message, bytes, MSG_NOSIGNAL) != bytes)
		return 0;
	for (int silent = 0; silent < INBOX_SILENT_TICKS;) {
		struct pollfd wanted = { .fd = (int)fd, .events = POLLIN };
		struct timespec tick = { .tv_nsec = INBOX_TICK_MS * (NS_PER_SECOND / 1000) };

		os_call(SYS_ppoll, &wanted, 1, &tick);
		if (os_call(SYS_read, fd, &answer, sizeof(answer)) != -EAGAIN)
			break;
		int64_t tick_ns = last_tick_ns(address);

		silent = tick_ns == known_ns ? silent + 1 : 0;
		known_ns = tick_ns;
	}
	return answer;
}

bool scan_await(struct process *process)
{
	struct scan_call call = { (uintptr_t)&process_ledger(process)->view, os_thread_id() };
	struct sockaddr_un address;
	struct sigmask_saved signals;
	uint64_t answer = 0;

	/* A handler would change the memory while it is read. */
	if (!find_socket(&address) || !sigmask_block_all(&signals))
		return false;
	long fd = os_call(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0 && os_call(SYS_connect, fd, &address, sizeof(address)) == 0 && is_trusted(fd))
		answer = ask(fd, &address, &call, sizeof(call));
	if (answer > INBOX_SCANNED) {
		const char *text = ((const char *(*)(void))answer)();

		answer = ask(fd, &address, &text, sizeof(text));
	}
	if (fd >= 0)
		os_close((int)fd);
	sigmask_restore(&signals);
	return answer == INBOX_SCANNED;
}
