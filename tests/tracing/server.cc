// A threaded server that never had the library. It answers each line of input with one line.
//
//   work         allocate in three threads, free through every kind of pointer, and answer "ok"
//   leak         lose 20 MB                    drip        lose 100 KB every 10 ms from now on
//   load PATH    dlopen a library              where       name the modules that malloc leads to
//   fork         start a child that loses 20 MB and waits for the server's end; answer its pid
//   copied leak  lose 20 MB through an address of malloc that was copied at the start
//   copied       allocate 20 MB three times, and free it through addresses copied at the start
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <future>
#include <iostream>
#include <map>
#include <string>
#include <sys/prctl.h>
#include <thread>
#include <unistd.h>

static void *volatile last;
static void (*volatile release)(void *) = free;

static __attribute__((noinline)) void leak(int count)
{
	for (int i = 0; i < count; i++)
		last = malloc(50000); // the leak
}

struct allocator {
	void *(*volatile allocate)(size_t);
	void (*volatile release)(void *);
};

static allocator in_global, *in_heap, *on_stack;

// The blocks are live together, so that no sample replaces another at the same address.
static void free_through_copies()
{
	void *blocks[3][400];
	const allocator *copies[] = { &in_global, in_heap, on_stack };

	for (auto &some : blocks)
		for (void *&block : some)
			block = malloc(50000);
	for (int i = 0; i < 3; i++)
		for (void *block : blocks[i])
			copies[i]->release(block);
}

static bool work()
{
	std::map<int, std::string> texts;

	for (int i = 0; i < 200; i++) {
		texts[i].assign(100 * i + 1, 'a' + i % 26);
		release(strdup(texts[i].c_str()));
	}
	try {
		return texts.at(200).empty();
	} catch (const std::out_of_range &) {
		return texts[199].size() == 19901 && texts[199].back() == 'a' + 199 % 26;
	}
}

static std::string module_of(void *function)
{
	Dl_info found;

	return dladdr(function, &found) ? strrchr(found.dli_fname, '/') + 1 : "?";
}

static std::string start_child()
{
	int done[2];
	char byte;

	if (pipe(done))
		return "failed";
	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		leak(400);
	}
	close(done[1]);
	if (!child)
		_exit(pause());
	return read(done[0], &byte, 1) ? "failed" : std::to_string(child);
}

static std::string answer(const std::string &request)
{
	if (request == "work") {
		auto one = std::async(std::launch::async, work);
		auto other = std::async(std::launch::async, work);

		return work() && one.get() && other.get() ? "ok" : "failed";
	}
	if (request == "where")
		return module_of(dlsym(dlopen("libc.so.6", RTLD_NOW), "malloc")) + " " +
		       module_of((void *)release) + " " + module_of((void *)in_heap->release);
	if (request == "fork")
		return start_child();
	if (request == "leak")
		leak(400);
	else if (request == "copied")
		free_through_copies();
	else if (request == "copied leak")
		last = in_heap->allocate(20000000);
	else if (request == "drip")
		std::thread([] {
			for (;; usleep(10000))
				leak(2);
		}).detach();
	else if (!dlopen(request.c_str() + strlen("load "), RTLD_NOW))
		return dlerror();
	return "ok";
}

int main()
{
	allocator local = { malloc, free };

	on_stack = &local;
	in_heap = new allocator(local);
	in_global = local;
	for (std::string request; std::getline(std::cin, request);)
		std::cout << answer(request) << std::endl;
	on_stack = nullptr;
}
