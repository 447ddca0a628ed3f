// A small server whose call stacks the tests know. Each line of its input is a command.
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#define OWN_FRAME __attribute__((noinline))

constexpr size_t MIB = 1 << 20;
static void *volatile last_block;
static volatile int calls;

extern "C" OWN_FRAME void *xmalloc(size_t bytes)
{
	void *block = malloc(bytes);

	if (!block)
		abort();
	return block;
}

namespace store
{
template <class Item> class Cache
{
	std::vector<Item> items;

      public:
	OWN_FRAME void insert(size_t count)
	{
		items.resize(count); // insert's line
		calls = calls + 1;
	}
};
} // namespace store

OWN_FRAME static void session_open(size_t bytes)
{
	last_block = xmalloc(bytes); // session_open's line
}

OWN_FRAME static void handle_login(size_t bytes)
{
	session_open(bytes); // handle_login's line
	calls = calls + 1;
}

OWN_FRAME static void load_everything()
{
	last_block = malloc(64 * MIB); // load_everything's line
	free(last_block);
}

OWN_FRAME static void flusher()
{
	(new store::Cache<char>)->insert(4 * MIB);
	calls = calls + 1;
}

struct Scheduler {
	static void start()
	{
		pthread_t thread;

		pthread_create(
			&thread, nullptr,
			[](void *) { return last_block = malloc(MIB), (void *)0; }, nullptr);
		pthread_join(thread, nullptr);
	}
};

static void lock_own_file(const char *path)
{
	struct flock lock = {};

	lock.l_type = F_RDLCK;
	if (fcntl(open(path, O_RDONLY), F_SETLK, &lock) != 0)
		abort();
}

int main(int, char **words)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		if (!strcmp(line, "login\n"))
			handle_login(8 * MIB);
		else if (!strcmp(line, "drip\n"))
			handle_login(MIB / 4);
		else if (!strcmp(line, "spike\n"))
			load_everything();
		else if (!strcmp(line, "flush\n"))
			std::thread(flusher).join();
		else if (!strcmp(line, "schedule\n"))
			Scheduler::start();
		else if (!strcmp(line, "lock\n"))
			lock_own_file(words[0]);
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
