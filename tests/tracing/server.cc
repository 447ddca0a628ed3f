// A threaded server that never had the library. It answers each line of input with one line.
//
//   work         allocate in three threads, free through every kind of pointer, and answer "ok"
//   leak         lose 20 MB                    drip        lose 100 KB every 10 ms from now on
//   load PATH    dlopen a library              code        answer malloc's first bytes
//   addresses    answer "ok" if each function is found in a table that has them by address
//   keep WAY     allocate 200 MB in that way   release     free that in the matching way
//   fail         ask operator new for too much
//   exit         call _exit                    daemon      answer what daemon(3, 4) returns
//   sbrk         move the break                unmap       unmap in a key's destructor
//   apart PATH   lose 20 MB in a callback from a library of dlmopen's
//   vfork        have a thread wait for a child of vfork, until the server ends
//   fork         start a child that loses 20 MB and waits for the server's end; answer its pid
//   copied leak  lose 20 MB through an address of malloc that was copied at the start
//   copied       allocate 20 MB three times, and free it through addresses copied at the start
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <future>
#include <iostream>
#include <map>
#include <set>
#include <string>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <vector>

// clang declares this only with a flag.
void operator delete(void *block, size_t bytes) noexcept;

#ifdef HAS_OWN_FUNCTIONS
// The other operators stay the allocator's. The padding puts the heap nearer than any other gap.
void *operator new(size_t bytes)
{
	return malloc(bytes) ?: throw std::bad_alloc();
}

void operator delete(void *block) noexcept
{
	free(block);
}

__asm__(".text; .skip 4000000");

int munmap(void *addr, size_t len) noexcept
{
	return (int)syscall(SYS_munmap, addr, len);
}
#endif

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

// The keys are encoded, as a hash or a compiler would, so no search of the memory can find them.
static std::set<uintptr_t> addresses()
{
	void *volatile list[] = { (void *)malloc,
				  (void *)calloc,
				  (void *)realloc,
				  (void *)free,
				  (void *)release,
				  (void *)munmap,
				  (void *)exit,
				  (void *)static_cast<void (*)(void *)>(operator delete),
				  dlsym(RTLD_DEFAULT, "free") };
	std::set<uintptr_t> keys;

	for (void *function : list)
		keys.insert(~(uintptr_t)function);
	return keys;
}

static const std::set<uintptr_t> first_addresses = addresses();

// Tagged pointers to free, on the stack, look like addresses of its first instructions.
static volatile uintptr_t *tagged;

static bool keeps_tags()
{
	for (uintptr_t tag = 0; tag < 4; tag++)
		if (tagged[tag] != (uintptr_t)free + tag)
			return false;
	return true;
}

// The compiler makes this a jump, so munmap returns to libc.
static void unmap(void *start)
{
	munmap(start, 10 << 20);
}

static void map_until_exit()
{
	pthread_key_t key;

	pthread_key_create(&key, unmap);
	pthread_setspecific(key,
			    mmap(nullptr, 10 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static int wait_for_parent(void *)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pause();
}

static void wait_for_child()
{
	alignas(16) static char stack[64 << 10];

	clone(wait_for_parent, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, nullptr);
}

enum { KEPT_BYTES = 1000 };

struct way {
	void *(*allocate)();
	void (*release)(void *) = free;
};

static void *aligned(size_t alignment)
{
	void *block;

	return posix_memalign(&block, alignment, KEPT_BYTES) ? nullptr : block;
}

static const std::string kept_text(KEPT_BYTES - 1, 'x');
static const std::map<std::string, way> ways = {
	{ "malloc",
	  { [] { return malloc(KEPT_BYTES); }, [](void *old) { last = realloc(old, 0); } } },
	{ "calloc", { [] { return calloc(1, KEPT_BYTES); } } },
	{ "realloc", { [] { return realloc(malloc(1), KEPT_BYTES); } } },
	{ "reallocarray", { [] { return reallocarray(nullptr, 1, KEPT_BYTES); } } },
	{ "posix_memalign16", { [] { return aligned(16); } } },
	{ "posix_memalign64", { [] { return aligned(64); } } },
	{ "aligned_alloc", { [] { return aligned_alloc(8, KEPT_BYTES); } } },
	{ "strdup", { [] { return (void *)strdup(kept_text.c_str()); } } },
	{ "new",
	  { [] { return operator new(KEPT_BYTES); },
	    [](void *old) { operator delete(old, KEPT_BYTES); } } },
	{ "nothrow",
	  {
		  [] { return operator new[](KEPT_BYTES, std::nothrow); },
		  operator delete[] } },
	};
static std::vector<void *> kept(200000);
static const way *kept_way;

// A failed operator new throws through the hook, and the nothrow form catches that.
static bool fails_well()
{
	try {
		last = operator new(SIZE_MAX / 4);
	} catch (const std::bad_alloc &) {
		return !operator new(SIZE_MAX / 4, std::nothrow);
	}
	return false;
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
	if (request == "addresses")
		return addresses() == first_addresses && keeps_tags() ? "ok" : "changed";
	if (request == "code")
		return std::to_string(((const long *)dlsym(RTLD_NEXT, "malloc"))[0]) +
		       std::to_string(((const long *)dlsym(RTLD_NEXT, "malloc"))[1]);
	if (request == "exit")
		_exit(0);
	if (request == "daemon")
		return std::to_string(daemon(3, 4));
	if (request == "sbrk")
		return (intptr_t)sbrk(1 << 20) == -1 ? "failed" : "ok";
	if (!request.rfind("apart ", 0)) {
		void *plugin = dlmopen(LM_ID_NEWLM, request.c_str() + strlen("apart "), RTLD_NOW);

		((int (*)(void (*)()))dlsym(plugin, "call_back"))([] { leak(400); });
		return "ok";
	}
	if (request == "fail")
		return fails_well() ? "ok" : "failed";
	if (!request.rfind("keep ", 0)) {
		kept_way = &ways.at(request.substr(strlen("keep ")));
		std::generate(kept.begin(), kept.end(), kept_way->allocate);
		return "ok";
	}
	if (request == "fork")
		return start_child();
	if (request == "leak")
		leak(400);
	else if (request == "unmap")
		std::thread(map_until_exit).join();
	else if (request == "vfork")
		std::thread(wait_for_child).detach();
	else if (request == "release")
		std::for_each(kept.begin(), kept.end(), kept_way->release);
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

	volatile uintptr_t tags[4];

	for (uintptr_t tag = 0; tag < 4; tag++)
		tags[tag] = (uintptr_t)free + tag;
	tagged = tags;
	on_stack = &local;
	in_heap = new allocator(local);
	in_global = local;
	for (std::string request; std::getline(std::cin, request);)
		std::cout << answer(request) << std::endl;
	on_stack = nullptr;
	tagged = nullptr;
}
