#include "cli/attach/stub.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/compiler.h"

static ALWAYS_INLINE void *load_from_memory(struct stub_request *request)
{
	long fd = request->syscall(SYS_memfd_create, request->file_name, MFD_CLOEXEC);
	volatile char *digit = request->descriptor_path + request->digits_end;
	void *module = NULL;

	*request->errno_location() = fd < 0 ? *request->errno_location() : ENOSPC;
	for (long rest = fd; rest > 0; rest /= 10)
		*--digit = (char)('0' + rest % 10);
	if (fd >= 0 && request->syscall(SYS_write, fd, request->file, request->file_bytes) ==
			       request->file_bytes)
		module = request->dlopen(request->descriptor_path, RTLD_NOW);
	else
		request->copy_error = *request->errno_location();
	if (fd >= 0)
		request->syscall(SYS_close, fd);
	return module;
}

/* It calls only through `request`. Unlike write and close, syscall is no cancellation point. */
__attribute__((section("attach_stub"))) void stub_load(struct stub_request *request, int end_signal)
{
	int saved_errno = *request->errno_location();
	void *module = request->path ? request->dlopen(request->path, RTLD_NOW) : NULL;

	if (!module)
		module = load_from_memory(request);
	if (module)
		request->function = request->dlsym(module, request->function_name);
	const volatile char *error = request->dlerror();

	for (size_t i = 0; error && error[i] && i < sizeof(request->load_error) - 1; i++)
		request->load_error[i] = error[i];
	*request->errno_location() = saved_errno;
	if (end_signal)
		request->syscall(SYS_tkill, request->syscall(SYS_gettid), end_signal);
}
