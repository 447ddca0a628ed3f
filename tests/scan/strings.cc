// Each request leaks a record with a buffer, and keeps a string whose unused word points to that
// buffer, as when its block is reused. A struct of C that looks like a string holds a note.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string>
#include <vector>

struct Text {
	char *bytes;
	size_t length, capacity;
	char *note;
};

static_assert(sizeof(std::string) == 4 * sizeof(void *), "the last word is the unused one");

std::vector<void *> kept;
static void *volatile sink;

static __attribute__((noinline)) void serve(long id)
{
	auto **record = static_cast<void **>(calloc(1, 200));
	auto **place = static_cast<void **>(calloc(4, sizeof(void *)));

	static_cast<void *volatile *>(place)[3] = record[0] = calloc(1, 1000);
	sink = record;
	kept.push_back(place);
	sink = new (place) std::string(id % 2 ? 100 : 3, 'x');
	kept.push_back(new Text{ static_cast<char *>(calloc(1, 65)), 0, 64,
				 static_cast<char *>(calloc(1, 300)) });
}

int main()
{
	char line[32];

	printf("ready %d\n", getpid());
	while (!fflush(stdout) && fgets(line, sizeof(line), stdin)) {
		for (long left = atol(line); left; left--)
			serve(left);
		puts("served");
	}
	_exit(0);
}
