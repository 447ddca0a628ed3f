/* Serves `heapledger attach` and `detach`, on a thread that the command has borrowed. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "base/attach_format.h"
#include "base/os.h"
#include "preload/hooks/attached.h"
#include "preload/sys/detours.h"

EXPORT void ATTACH_FUNCTION(struct attach_request *request, int end_signal);

/* The loader's lock guards this. */
static bool is_recording;

static THREAD_LOCAL struct attach_request *pending;

static enum attach_answer serve(struct attach_request *request)
{
	const char *settings[MAX_ATTACH_SETTINGS + 1] = { NULL }, *next = request->settings;

	for (int i = 0; *next && i < MAX_ATTACH_SETTINGS; i++, next += strlen(next) + 1)
		settings[i] = next;
	if (request->verb == VERB_LIST_DETOURS) {
		attached_list_detours(settings);
		detours_describe(request);
	} else if (request->verb == VERB_DETACH) {
		attached_end();
		is_recording = false;
	} else if (!(is_recording = attached_begin(settings))) {
		return ATTACH_CANNOT_START;
	}
	request->is_recording = is_recording;
	return ATTACH_DONE;
}

static void do_nothing(void)
{
}

/*
 * No module may be half relocated or unloaded while we read it. glibc has no call that takes the
 * lock of dlopen and dlclose, but dlsym holds it while it runs the resolver of an indirect
 * function.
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
	errno = saved_errno;
	/* The thread ignores this signal. It tells the command to get ready for the return. */
	if (end_signal)
		os_call(SYS_tkill, os_call(SYS_gettid), end_signal);
}
