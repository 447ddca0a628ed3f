/* Modules that are loaded at run time. The arguments are their files. */
#include <dlfcn.h>
#include <link.h>

#include "heapledger.h"
#include "host.h"
#include "plugin.h"

static const struct plugin *plugin_of(void *handle)
{
	CHECK(handle);
	const struct plugin *plugin = dlsym(handle, "plugin");

	CHECK(plugin);
	return plugin;
}

/* The plugin binds straight to libc, while libc's own strdup calls the first malloc. */
static void swap_blocks(int binding)
{
	const struct plugin *plugin = plugin_of(dlopen(arguments[0], binding | RTLD_DEEPBIND));

	for (size_t i = 0; i < 100; i++) {
		void *block = tallied(realloc(plugin->swap(take(40 + i)), 1000), 1000);

		CHECK(is_filled(block, 0, 100));
		free(block);
	}
}

static void deep_binding(void)
{
	swap_blocks(RTLD_NOW);
}

static void lazy_deep_binding(void)
{
	swap_blocks(RTLD_LAZY);
}

/* As Python's ctypes does. */
static void free_by_handle(void)
{
	void (*its_free)(void *) = dlsym(dlopen(arguments[0], RTLD_NOW), "free");

	CHECK(its_free);
	its_free(take(100));
}

static void cxx_runtime_comes_late(void)
{
	for (int flags = 0; flags <= RTLD_DEEPBIND; flags += RTLD_DEEPBIND) {
		void *handle = dlopen(arguments[0], RTLD_NOW | flags);

		CHECK(plugin_of(handle)->swap(handle) == handle);
		CHECK(dlclose(handle) == 0);
	}
	churn(10);
}

static void *use_key(void *plugin)
{
	churn(64);
	CHECK(((const struct plugin *)plugin)->use_key());
	churn(64);
	return NULL;
}

/* A second libc numbers its keys from 0 again, but shares each thread's slots for their values. */
static void second_namespace(void)
{
	const struct plugin *plugin = plugin_of(dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW));

	CHECK(plugin->make_key());
	join_thread(start_thread(use_key, (void *)plugin));
}

static pthread_barrier_t turn;
static const struct plugin *loaded;
static heapledger_event_t loading = HEAPLEDGER_BY_MODULE;

static void *allocate_in_each(void *unused)
{
	for (int i = 0; arguments[i]; i++) {
		pthread_barrier_wait(&turn);
		loaded->allocate((void *)100);
		pthread_barrier_wait(&turn);
	}
	return unused;
}

/* Each module gets 1 byte from main, 10 from a thread of its own and 100 from a lasting one. */
static void same_address(void)
{
	const struct plugin *previous = NULL;
	int reuses = 0;

	CHECK(pthread_barrier_init(&turn, NULL, 2) == 0);
	pthread_t lasting = start_thread(allocate_in_each, NULL);

	for (int i = 0; arguments[i]; i++) {
		heapledger_use_event(loading);
		/* Enough for the event to get the fastest path. */
		for (int call = 0; call < 100; call++)
			free(strdup("text"));
		void *handle = dlopen(arguments[i], RTLD_NOW);

		heapledger_use_event(HEAPLEDGER_BY_MODULE);
		loaded = plugin_of(handle);
		reuses += loaded == previous;
		previous = loaded;
		loaded->allocate((void *)1);
		join_thread(start_thread(loaded->allocate, (void *)10));
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
		CHECK(dlclose(handle) == 0);
	}
	join_thread(lasting);
	CHECK(reuses);
	churn(10);
}

static void same_address_under_named_event(void)
{
	loading = heapledger_event("loading");
	same_address();
}

/* Arguments: a directory of 1.so, 2.so and so on, and their number. N.so keeps N bytes. */
static void many_modules(void)
{
	for (long number = 1; number <= number_argument(1); number++) {
		char path[4096];

		snprintf(path, sizeof(path), "%s/%ld.so", arguments[0], number);
		const struct plugin *plugin = plugin_of(dlopen(path, RTLD_NOW));

		plugin->allocate((void *)number);
		free(plugin->allocate((void *)number));
		churn(10);
	}
}

static void pending_dlerror(void)
{
	CHECK(!dlopen("/nonexistent/module.so", RTLD_NOW));
	churn(10);
	CHECK(pthread_setname_np(pthread_self(), "named") == 0);
	const char *error = dlerror();

	CHECK(error && strstr(error, "/nonexistent/module.so"));
}

/* The plugin keeps its last block, of 99 bytes. */
static void plugin_allocates(void)
{
	const struct plugin *plugin = plugin_of(dlopen(arguments[0], (int)number_argument(1)));
	void *block = NULL;

	for (size_t size = 1; size < 100; size++) {
		if (block)
			plugin->swap(block);
		CHECK((block = plugin->allocate((void *)size)));
	}
	churn(10);
}

static int read_writable_segments(struct dl_phdr_info *module, size_t size, void *sum)
{
	(void)size;
	for (const ElfW(Phdr) *one = module->dlpi_phdr;
	     one < module->dlpi_phdr + module->dlpi_phnum; one++)
		for (size_t i = 0;
		     one->p_type == PT_LOAD && one->p_flags & PF_W && i < one->p_memsz; i += 512)
			*(volatile char *)sum = *(char *)(module->dlpi_addr + one->p_vaddr + i);
	return 0;
}

/* As a conservative collector does, after the library has had time to use all its memory. */
static void read_data_segments(void)
{
	usleep(250000);
	churn(1 << 20);
	dl_iterate_phdr(read_writable_segments, &(char){ 0 });
}

static void allocate_after_chdir(void)
{
	const struct plugin *plugin = plugin_of(dlopen(arguments[0], RTLD_NOW));

	CHECK(chdir("/") == 0 && plugin->allocate((void *)(8 << 20)));
	churn(10);
}

SCENES(SCENE(read_data_segments), SCENE(allocate_after_chdir), SCENE(plugin_allocates),
       SCENE(deep_binding), SCENE(lazy_deep_binding), SCENE(cxx_runtime_comes_late),
       SCENE(second_namespace), SCENE(same_address), SCENE(same_address_under_named_event),
       SCENE(many_modules), SCENE(pending_dlerror), SCENE(free_by_handle));
