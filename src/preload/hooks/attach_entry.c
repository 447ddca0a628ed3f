/* Serves `heapledger attach` and `detach`, on a thread that the command has borrowed. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "base/attach_format.h"
#include "base/os.h"
#include "preload/hooks/attached.h"
#include "preload/sys/redirect.h"

EXPORT void ATTACH_FUNCTION(struct attach_request *request, int end_signal);

/* The loader's lock guards these. */
static bool is_attached, has_hooks;

static THREAD_LOCAL struct attach_request *pending;

/* A module after libc may have been loaded by dlopen, for itself alone, and may go again. */
static void add_hook(const char *name)
{
	const struct link_map *map = loader_first_module();
	void *hook = attached_hook(name);

	if (!hook)
		return;
	while (!loader_symbol(map, name) && !loader_symbol(map, "gnu_get_libc_version"))
		map = map->l_next;
	redirect_add(map, name, hook);
}

static void detach(void)
{
	redirect_to_originals();
	attached_end();
	is_attached = false;
}

static enum attach_answer attach(const struct attach_request *request)
{
	const char *settings[MAX_ATTACH_SETTINGS + 1] = { NULL }, *next = request->settings;

	for (int i = 0; *next && i < MAX_ATTACH_SETTINGS; i++, next += strlen(next) + 1)
		settings[i] = next;
	if (!attached_begin(settings))
		return ATTACH_CANNOT_START;
	if (!has_hooks)
		loader_visit_own_exports(add_hook);
	has_hooks = true;
	/* A child that is forked meanwhile must know that it has something to undo. */
	is_attached = true;
	if (redirect_to_hooks())
		return ATTACH_DONE;
	detach();
	return ATTACH_CANNOT_PATCH;
}

static void describe_switch(struct attach_request *request)
{
	static const char *const names[SWITCHED_FUNCTIONS] = { "malloc", "calloc", "realloc",
							       "free" };
	bool attaches = request->verb == VERB_ATTACH;
	struct module own = { 0 };

	for (int i = 0; i < SWITCHED_FUNCTIONS; i++) {
		(attaches ? request->from : request->to)[i] = (uintptr_t)loader_next(names[i]);
		(attaches ? request->to : request->from)[i] = (uintptr_t)attached_hook(names[i]);
	}
	loader_find_module((uintptr_t)describe_switch, &own);
	request->library_start = own.start;
	request->library_end = own.end;
}

static enum attach_answer serve(const struct attach_request *request)
{
	if (is_attached == (request->verb == VERB_ATTACH))
		return ATTACH_NOT_NEEDED;
	if (request->verb == VERB_ATTACH)
		return attach(request);
	detach();
	return ATTACH_DONE;
}

static void do_nothing(void)
{
}

/*
 * No module may be half relocated or unloaded while we patch. glibc has no call that takes the lock
 * of dlopen and dlclose, but dlsym holds it while it runs the resolver of an indirect function.
 */
static __attribute__((used)) void (*serve_pending(void))(void)
{
	if (pending)
		pending->answer = serve(pending);
	return do_nothing;
}

EXPORT void heapledger_under_loader_lock(void) __attribute__((ifunc("serve_pending")));

void ATTACH_FUNCTION(struct attach_request *request, int end_signal)
{
	int saved_errno = errno;

	request->answer = loader_is_attached() ? ATTACH_UNANSWERED : ATTACH_IS_PRELOADED;
	pending = request;
	if (!request->answer)
		(void)dlsym((void *)loader_own_module(), "heapledger_under_loader_lock");
	pending = NULL;
	if (request->answer == ATTACH_DONE)
		describe_switch(request);
	errno = saved_errno;
	/* The thread ignores this signal. It tells the command to get ready for the return. */
	if (end_signal)
		os_call(SYS_tkill, os_call(SYS_gettid), end_signal);
}
