/* Address ranges that are host memory for certain, so that the driver need not be asked: the live
 * part of this thread's stack, the heap up to the break, and the executable's own segments.
 */
#ifndef GPUMPI_PTRQUERY_RANGES_H
#define GPUMPI_PTRQUERY_RANGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void ranges_learn(void);

/* The rest is for ranges_hold, which is inline because every host-only call runs it. */
struct address_range {
    uintptr_t start, end;
};

extern _Thread_local struct address_range ranges_stack; /* zeroed until it is learnt */
extern uintptr_t ranges_heap_start;

/* What sbrk(0) returns. UCX hooks that function, which then takes 200 ns. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's name
extern void *__curbrk;

bool ranges_hold_otherwise(const void *first, size_t bytes);

static inline bool range_holds(struct address_range range, uintptr_t first, size_t bytes)
{
    return first >= range.start && first < range.end && bytes <= range.end - first;
}

static inline bool ranges_hold(const void *first, size_t bytes)
{
    uintptr_t address = (uintptr_t)first;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    /* A user-level thread's frame is not on this stack, and says nothing about what lies above. */
    return (frame >= ranges_stack.start &&
            range_holds((struct address_range){frame, ranges_stack.end}, address, bytes)) ||
           range_holds((struct address_range){ranges_heap_start, (uintptr_t)__curbrk}, address,
                       bytes) ||
           ranges_hold_otherwise(first, bytes);
}

#endif
