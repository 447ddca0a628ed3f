#include "cli/run/runtime_blocks.h"

#include <fnmatch.h>
#include <string.h>

#include "cli/common/array.h"
#include "cli/run/libc_functions.h"
#include "cli/symbols/module_cache.h"
#include "report/user_frame.h"

/* Functions of libc under which it allocates for itself. Depth 0 is the caller of the allocator. */
static const struct libc_rule {
	const char *functions;	 /* patterns of exported names, each followed by a space */
	size_t min_depth;	 /* nearer to the allocator, a block is the caller's to free */
	size_t max_result_bytes; /* unless it is larger than this, if this is set */
	size_t max_depth;	 /* if set, deeper blocks may be a constructor's or callback's */
} libc_rules[] = {
	/* The buffers of streams. A stream that is never closed shows by its FILE. */
	{ .functions = "_IO_*doalloc* _IO_*default_pbackfail " },
	/* Locales, messages, and the converters for wide characters. */
	{ .functions = "setlocale *gettext *textdomain* strerror* strsignal perror psignal "
		       "mb*towc* mbrtoc* mb*len wc*tomb* c*rtomb btowc wctob fwide *wprintf "
		       "*wprintf_chk *wscanf *putwc* *putws* *getwc* *getws* " },
	{ .functions = "newlocale ", .min_depth = 1 },
	{ .functions = "iconv_open ", .min_depth = 2 },
	/* The name service, its modules, and the resolver. */
	{ .functions = "getpw* getgr* getsp* getsg* gethost* getnet* getproto* getserv* getrpc* "
		       "set*ent fget*ent initgroups innetgr getnameinfo getlogin* __nss_* _nss_* "
		       "__resolv_context_* __res_*init res_*query* res_*search " },
	/* A result is an addrinfo with its address. The cache of network interfaces is larger. */
	{ .functions = "getaddrinfo ", .min_depth = 2, .max_result_bytes = 76 },
	/* Time zones. */
	{ .functions = "tzset localtime* gmtime* mktime timegm ctime* strftime* wcsftime* " },
	/* The environment, and the static results of functions that are not reentrant. */
	{ .functions = "setenv putenv ttyname getpass getmntent getut* getttyent fcvt qfcvt " },
	/* Tables of handlers and of thread-specific values. */
	{ .functions = "__cxa_atexit __cxa_at_quick_exit on_exit __cxa_thread_atexit_impl "
		       "__register_atfork pthread_setspecific register_printf_* " },
	/* The text for dlerror. */
	{ .functions = "dlopen dlmopen dlclose dlsym dlvsym dlerror ", .max_depth = 2 },
};

/* The pool for exceptions, the buffers of the standard streams, and the global locale. */
static const char cxx_functions[] =
	"_GLOBAL__sub_I_eh_alloc* std::*ios_base::sync_with_stdio std::*locale::locale "
	"std::*locale::_Impl::* ";

/* These fill a locale's caches, but they also make the program's streams and strings grow. */
static const char cxx_facets[] =
	"std::*num_put<>::* std::*num_get<>::* std::*money_put<>::* std::*money_get<>::* ";
static const char cxx_buffers[] = "std::*buf<>::* std::*buf::* std::*string<>::* std::*string::* ";

static bool matches_any(const char *patterns, const char *name)
{
	char pattern[64];

	for (const char *end; (end = strchr(patterns, ' ')); patterns = end + 1) {
		snprintf(pattern, sizeof(pattern), "%.*s", (int)(end - patterns), patterns);
		if (!fnmatch(pattern, name, 0))
			return true;
	}
	return false;
}

/* The label of a function is the number of its rule, from 1. */
static uint8_t label_of(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(libc_rules); i++)
		if (matches_any(libc_rules[i].functions, name))
			return (uint8_t)(i + 1);
	return 0;
}

/* Each build of libc is read once, and kept until the command ends. */
static const struct libc_functions *functions_of(const struct module_row *libc)
{
	static struct build {
		char *identity;
		struct libc_functions *functions;
	} * builds;
	static size_t count;
	const char *identity = libc->build_id ? libc->build_id : libc->module, *fault;

	for (size_t i = 0; i < count; i++)
		if (!strcmp(builds[i].identity, identity))
			return builds[i].functions;
	struct binary *binary = module_cache_open(libc, 0, &(struct binary_search){ 0 }, &fault);

	builds = array_grow(builds, count, sizeof(*builds));
	builds[count] =
		(struct build){ cli_must(strdup(identity)),
				libc_functions_read(binary ? binary_elf(binary) : NULL, label_of) };
	return builds[count++].functions;
}

static bool is_module(const struct module_row *module, const char *prefix)
{
	return module && !strncmp(basename(module->module), prefix, strlen(prefix));
}

static bool rule_applies(const struct libc_rule *rule, const struct stack_row *row, size_t depth)
{
	if (depth >= rule->min_depth)
		return !rule->max_depth || depth <= rule->max_depth;
	return rule->max_result_bytes &&
	       row->current_bytes > row->current_count * (int64_t)rule->max_result_bytes;
}

bool runtime_c_keeps(const struct stack_row *row)
{
	bool only_runtime_so_far = true;

	for (size_t depth = 0; depth < row->stack.depth; depth++) {
		const struct module_row *module = row->stack.frames[depth]->module;

		only_runtime_so_far &= module_is_library(module);
		/* The loader allocates tables and TLS, and runs the runtimes' constructors. */
		if (only_runtime_so_far && is_module(module, "ld-linux"))
			return true;
		uint8_t label = is_module(module, "libc.so") ?
					libc_functions_label(functions_of(module),
							     row->stack.frames[depth]->offset) :
					0;

		if (label && rule_applies(&libc_rules[label - 1], row, depth))
			return true;
	}
	return false;
}

bool runtime_cxx_keeps(const struct snapshot *snapshot, const struct call_stack *stack)
{
	bool is_in_buffer = false;

	for (size_t depth = 0; depth < stack->depth; depth++) {
		if (is_module(stack->frames[depth]->module, "libc.so"))
			continue;
		for (const struct frame *frame = frame_named(snapshot, stack->frames[depth]); frame;
		     frame = frame->inlined_into) {
			const char *function = frame->function ? frame->function : "";

			is_in_buffer |= matches_any(cxx_buffers, function);
			if (matches_any(cxx_functions, function) ||
			    (!is_in_buffer && matches_any(cxx_facets, function)))
				return true;
			if (frame_role(snapshot, frame) < ROLE_LIBRARY)
				return false;
		}
	}
	return false;
}
