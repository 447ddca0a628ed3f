// A server whose workers leak a session for each login. It reads a number of logins from each line
// of its input, and answers when they are served. Tests build it in several ways.
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#define OUT_OF_LINE __attribute__((noinline))

#ifndef SESSION_BYTES
#define SESSION_BYTES 4000
#endif

static void *volatile kept;

namespace
{
// gcc gives no linkage name to the templates that take a type such as this one.
struct Byte {
	char value;
};
} // namespace

namespace shop
{
template <typename Key> class Sessions
{
      public:
	__attribute__((always_inline)) void open(const Key &user)
	{
		std::vector<Byte> &history = histories[user];

		history.resize(SESSION_BYTES); // the leak
	}

      private:
	std::map<Key, std::vector<Byte>> histories;
};

static Sessions<std::pair<std::string, long>> *sessions;
static std::mutex lock;

OUT_OF_LINE void handle_login(const std::string &name)
{
	static long logins;
	std::lock_guard<std::mutex> guard(lock);

	sessions->open({ name, logins++ }); // the login
}

OUT_OF_LINE void worker_main(int logins)
{
	for (int i = 0; i < logins; i++)
		handle_login("guest");
}

OUT_OF_LINE void fill_cache()
{
	for (int i = 0; i < 100; i++)
		kept = malloc(10000); // the cache
}

OUT_OF_LINE void load_catalogue()
{
	kept = malloc(32 << 20); // the peak
	free(kept);
}
} // namespace shop

int main()
{
	char line[32];

	shop::sessions = new shop::Sessions<std::pair<std::string, long>>;
	shop::load_catalogue();
	shop::fill_cache();
	do {
		puts("ready");
		fflush(stdout);
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		std::thread(shop::worker_main, atoi(line)).join();
	} while (true);
}
