#include "ptrquery/ranges.h"

#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_SEGMENTS = 8
};

/* An unlimited stack is reported as terabytes, in which later mappings can land. */
#define DEEPEST_STACK ((uintptr_t)256 << 20)

/* What sbrk(0) returns. UCX hooks that function, which then takes 200 ns. */
// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): glibc's name
extern void *__curbrk;

struct range {
    uintptr_t start, end;
};

static struct range segments[MAX_SEGMENTS];
static int segment_count;
static uintptr_t heap_start = UINTPTR_MAX;
static _Thread_local struct range stack;

static bool within(struct range range, uintptr_t first, size_t bytes)
{
    return first >= range.start && first < range.end && bytes <= range.end - first;
}

/* Only the first object, the executable: a library could be unloaded and its addresses reused. */
static int learn_segments(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int index = 0; index < object->dlpi_phnum && segment_count < MAX_SEGMENTS; index++) {
        uintptr_t start = object->dlpi_addr + object->dlpi_phdr[index].p_vaddr;
        if (object->dlpi_phdr[index].p_type == PT_LOAD)
            segments[segment_count++] =
                (struct range){start, start + object->dlpi_phdr[index].p_memsz};
    }
    return 1;
}

static void learn_heap(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char line[512];
    while (heap_start == UINTPTR_MAX && fgets(line, sizeof line, maps)) {
        unsigned long start;
        int end = 0;
        // NOLINTNEXTLINE(cert-err34-c): the kernel wrote the number
        if (sscanf(line, "%lx-%*x %*s %*s %*s %*s [heap]%n", &start, &end) == 1 && end)
            heap_start = start;
    }
    fclose(maps);
}

static __attribute__((noinline)) void learn_stack(void)
{
    pthread_attr_t attributes;
    void *lowest;
    size_t bytes;
    stack = (struct range){1, 1};
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &lowest, &bytes) == 0) {
        stack.end = (uintptr_t)lowest + bytes;
        stack.start = stack.end - (bytes < DEEPEST_STACK ? bytes : DEEPEST_STACK);
    }
    pthread_attr_destroy(&attributes);
}

void ranges_learn(void)
{
    dl_iterate_phdr(learn_segments, NULL);
    learn_heap();
}

bool ranges_hold(const void *first, size_t bytes)
{
    uintptr_t address = (uintptr_t)first;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (!stack.end)
        learn_stack();
    /* A user-level thread's frame is not on this stack, and says nothing about what lies above. */
    if (frame >= stack.start && within((struct range){frame, stack.end}, address, bytes))
        return true;
    if (address >= heap_start)
        return within((struct range){heap_start, (uintptr_t)__curbrk}, address, bytes);
    for (int index = 0; index < segment_count; index++)
        if (within(segments[index], address, bytes))
            return true;
    return false;
}
