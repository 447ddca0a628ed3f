/* A C extension that leaks. It declares the little of Python's stable ABI that it needs. */
#include <stdlib.h>
#include <string.h>

struct method {
	const char *name;
	void *(*function)(void *module, void *argument);
	int flags;
	const char *help;
};

struct module {
	long references;
	void *base[4];
	const char *name, *help;
	long state_bytes;
	struct method *methods;
	void *rest[4];
};

void *PyModule_Create2(struct module *module, int abi_version);
void *PyLong_FromVoidPtr(void *pointer);
long PyLong_AsLong(void *number);
void *PyInit_extension(void);

static void *open_handle(void *module, void *size)
{
	size_t bytes = (size_t)PyLong_AsLong(size);
	void *handle = malloc(bytes); /* the leak */

	(void)module;
	return PyLong_FromVoidPtr(handle ? memset(handle, 1, bytes) : NULL);
}

void *PyInit_extension(void)
{
	enum { ONE_ARGUMENT = 8, STABLE_ABI = 3 };
	static struct method methods[] = { { "open_handle", open_handle, ONE_ARGUMENT, NULL },
					   { 0 } };
	static struct module module = {
		.references = 1, .name = "extension", .state_bytes = -1, .methods = methods
	};

	return PyModule_Create2(&module, STABLE_ABI);
}
