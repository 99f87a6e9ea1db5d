/* Hints to the compiler, empty where it has none. */
#ifndef WALSIFT_BASE_COMPILER_H
#define WALSIFT_BASE_COMPILER_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((cold))
#define ALWAYS_INLINE __attribute__((always_inline))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define PREFETCH(address) __builtin_prefetch(address)
#else
#define LIKELY(condition) (condition)
#define UNLIKELY(condition) (condition)
#define NOINLINE
#define COLD
#define ALWAYS_INLINE
#define PRINTF_LIKE(format_at, first_at)
#define PREFETCH(address) ((void)0)
#endif

/* Starts loading memory, which need not be valid. GCC drops a call to a function that only prefetches. */
static inline ALWAYS_INLINE void prefetch_bytes(const void *start, size_t size)
{
    enum {
        CACHE_LINE_BYTES = 64
    };
    for (size_t offset = 0; offset < size; offset += CACHE_LINE_BYTES)
        PREFETCH((const void *)((uintptr_t)start + offset)); // NOLINT(performance-no-int-to-ptr)
    PREFETCH((const void *)((uintptr_t)start + size - 1));   // NOLINT(performance-no-int-to-ptr)
}

#if defined(__SANITIZE_ADDRESS__)
#define HAVE_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define HAVE_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define HAVE_ADDRESS_SANITIZER 0
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define THREE_WAY(a, b) (((a) > (b)) - ((a) < (b)))

#endif
