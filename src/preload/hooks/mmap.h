/* The hooks that map and unmap memory. */
#pragma once

#include <stdint.h>

/* For SYS_mmap, SYS_munmap and SYS_mremap through syscall(): makes the call and records it. */
long mmap_hooks_syscall(long number, const long arguments[6], uintptr_t return_address);
