/*
 * A library may use one of libc's unreserved names, such as `daemon`, for a variable or function of
 * its own. Our hook would win over that. Exported under libc's version alone, it gets only the
 * references that were linked to libc. A look-up by dlsym then finds libc's function.
 *
 * Names that allocators export too, such as sbrk and memalign, are referred to without a version by
 * a program that is linked to such an allocator. They are exported without one, or else redirected.
 */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
#define FIRST_LIBC_VERSION "GLIBC_2.2.5"
#else
#define FIRST_LIBC_VERSION "GLIBC_2.17"
#endif

#define ONLY_AS_LIBCS(name) __asm__(".symver " #name "," #name "@" FIRST_LIBC_VERSION ",remove")

/* Adds the backend's own valloc, pvalloc and cfree to the redirects, if the program may call one.
 */
bool versions_redirect(void);
