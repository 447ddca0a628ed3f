// Usage: holders BLOCKS
// Holds so many blocks, of which 6 million take a GiB, until its input ends. A hash table has two
// thirds of them in a scattered order, a tree and a list most of the rest, and one in 24 is lost.
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <string>
#include <unistd.h>
#include <unordered_map>

static std::unordered_map<unsigned long, std::string> table;
static std::map<unsigned long, std::string> tree;
static std::list<std::string> queue;
static void *volatile dropped;

int main(int argc, char **argv)
{
	unsigned long key = 1;

	for (long i = 0, count = argc > 1 ? atol(argv[1]) : 0; i < count / 2; i++) {
		key = key * 6364136223846793005UL + 1442695040888963407UL;
		size_t bytes = 120 + (key >> 40) % 200;

		if (i % 24 < 16) {
			table[key].assign(bytes, 'x');
		} else if (i % 24 < 20) {
			tree[key].assign(bytes, 'x');
		} else if (i % 24 < 23) {
			queue.emplace_back(bytes, 'x');
		} else {
			dropped = calloc(1, bytes);
			dropped = calloc(1, 64);
		}
	}
	puts("ready");
	fflush(stdout);
	getchar();
	_exit(0);
}
