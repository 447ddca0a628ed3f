// A server with two leaks, a map that nobody empties, a full cache, and holders of every kind.
// For each line of its input it serves so many requests, and answers. A test finds a line of this
// file by the word in its comment.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#define SEPARATE __attribute__((noinline))

struct Connection;
struct Session {
	std::shared_ptr<Connection> connection;
	std::vector<char> buffer;
};
struct Connection {
	std::shared_ptr<Session> session;
	char state[200];
};
struct Shape {
	virtual ~Shape() = default;
};
struct Circle : Shape {
	double sizes[50] = {};
};
struct Order {
	Order *next;
	char *note;
	long items[20];
};
struct Registry {
	long served;
	std::map<long, std::string> pending;
	std::vector<std::unique_ptr<Shape>> shapes;
	Order *orders;
};

Registry registry; // registry
std::list<std::string> cache;
std::vector<std::string> titles;
std::unordered_map<long, long> numbers;
void *volatile cursor;
void *volatile stale_buffer;
void *volatile first_owner, *volatile second_owner;
thread_local std::vector<char> scratch;
static char *volatile sink;

static SEPARATE void parse_header(long id)
{
	sink = static_cast<char *>(calloc(1, 600)); // dropped
	if (id % 10)
		free(sink);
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
	registry.pending[id].assign(800, 'b'); // track
	if (id % 25)
		registry.pending.erase(id);
}

static SEPARATE void cache_response(long id)
{
	cache.emplace_front(2000 + id * 7919 % 2000, 'x');
	if (cache.size() > 500)
		cache.pop_back();
}

static SEPARATE void load(long number_count)
{
	for (long i = 0; i < 2000; i++) {
		registry.shapes.push_back(std::make_unique<Circle>());
		registry.orders =
			new Order{ registry.orders, strdup("a secret of the program"), {} };
	}
	for (long i = 0; i < number_count; i++)
		numbers[i] = i;
	for (long i = 0; i < 6000; i++)
		titles.emplace_back(20 + i % 50, 't');
	first_owner = second_owner = calloc(1, 300000);
}

// These pointers into the middle of other containers are shorter ways than their owners' are.
static SEPARATE void leave_stale_pointers()
{
	auto **words = static_cast<char **>(calloc(100, sizeof(char *)));
	const size_t list_links = 2 * sizeof(void *), map_links = 4 * sizeof(void *);

	cursor = reinterpret_cast<char *>(&*std::next(cache.begin(), 250)) - list_links;
	words[50] = reinterpret_cast<char *>(&*std::next(registry.pending.begin())) - map_links;
	stale_buffer = words;
}

static SEPARATE void keep_on_stack(int told)
{
	std::vector<char> local(400000, 1);

	pthread_setname_np(pthread_self(), "keeper");
	scratch.resize(500000);
	if (write(told, local.data(), 1) == 1)
		pause();
}

int main(int argc, char **argv)
{
	int ends[2];
	char line[32];

	if (pipe(ends))
		return 1;
	std::thread(keep_on_stack, ends[1]).detach();
	load(argc > 1 ? atol(argv[1]) : 50000);
	printf("ready %d\n", read(ends[0], line, 1) ? getpid() : 0);
	while (!fflush(stdout) && fgets(line, sizeof(line), stdin)) {
		for (long left = atol(line); left; left--, registry.served++) {
			cache_response(registry.served);
			parse_header(registry.served);
			open_session(registry.served);
			track(registry.served);
		}
		leave_stale_pointers();
		puts("served");
	}
	_exit(0);
}
