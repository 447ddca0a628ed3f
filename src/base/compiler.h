/* What the code asks of gcc and clang beyond C11. */
#pragma once

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define EXPORT __attribute__((visibility("default")))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Any other TLS model may call malloc on first use. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define RETURN_ADDRESS ((uintptr_t)__builtin_return_address(0))

/* The name that a macro stands for, as a string. */
#define NAME_OF(macro) SPELL_NAME(macro)
#define SPELL_NAME(name) #name

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define ROUND_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))

/* For a large zeroed array. It goes after the small variables, which then share a page or two. */
#define LARGE_DATA __attribute__((section(".bss.large")))

/* Makes the compiler treat a variable as new from here on, and keep it in a register. */
#define OPAQUE(variable) __asm__ volatile("" : "+r"(variable))

#if defined(__SANITIZE_THREAD__)
#define THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define THREAD_SANITIZER 1
#endif
#endif
