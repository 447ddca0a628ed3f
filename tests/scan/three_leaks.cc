// Usage: three_leaks SECONDS
//
// Each request may drop a block, leave a cycle or forget an entry of a map, and adds far more to a
// cache that is still filling. It serves 2,000 a second on the clock of clock.h, and then waits for
// its input to end. A test finds a line of this file by the word in its comment.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

extern "C" {
#include "../trend/clock.h"
}

#define SEPARATE __attribute__((noinline))

constexpr long REQUESTS_PER_SECOND = 2000;

struct Connection;
struct Session {
	std::shared_ptr<Connection> connection;
	std::vector<char> buffer;
};
struct Connection {
	std::shared_ptr<Session> session;
	char state[200];
};
struct Cache {
	std::list<std::string> entries;
	std::unordered_map<long, std::list<std::string>::iterator> index;
};

Cache cache;			      // cache
std::map<long, std::string> inflight; // inflight
static char *volatile sink;

static SEPARATE void cache_response(long id)
{
	cache.entries.emplace_front(2000 + id * 7919 % 2000, 'x');
	cache.index[id] = cache.entries.begin();
}

static SEPARATE void parse_header(long id)
{
	sink = new char[600](); // dropped
	if (id % 10)
		delete[] sink;
	sink = nullptr;
}

static SEPARATE void open_session(long id)
{
	auto session = std::make_shared<Session>(); // session

	session->connection = std::make_shared<Connection>(); // connection
	session->buffer.resize(1000);			      // buffer
	if (id % 20 == 0)
		session->connection->session = session;
}

static SEPARATE void track(long id)
{
	inflight[id].assign(800, 'b');
	if (id % 25)
		inflight.erase(id);
}

static void serve(long requests)
{
	for (long id = 0; id < requests; id++) {
		clock_advance_to(static_cast<double>(id) / REQUESTS_PER_SECOND);
		cache_response(id);
		parse_header(id);
		open_session(id);
		track(id);
	}
	printf("ready %d\n", getpid());
	fflush(stdout);
	getchar();
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	std::thread(serve, atol(argv[1]) * REQUESTS_PER_SECOND).join();
	_exit(0);
}
