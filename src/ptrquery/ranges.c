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

static struct address_range segments[MAX_SEGMENTS]; /* in rising order, as ELF has them */
static int segment_count;
uintptr_t ranges_heap_start = UINTPTR_MAX;
_Thread_local struct address_range ranges_stack;

/* Only the first object, the executable: a library could be unloaded and its addresses reused. */
static int learn_segments(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int index = 0; index < object->dlpi_phnum && segment_count < MAX_SEGMENTS; index++) {
        uintptr_t start = object->dlpi_addr + object->dlpi_phdr[index].p_vaddr;
        if (object->dlpi_phdr[index].p_type == PT_LOAD)
            segments[segment_count++] =
                (struct address_range){start, start + object->dlpi_phdr[index].p_memsz};
    }
    return 1;
}

static void learn_heap(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char line[512];
    while (ranges_heap_start == UINTPTR_MAX && fgets(line, sizeof line, maps)) {
        unsigned long start;
        int end = 0;
        // NOLINTNEXTLINE(cert-err34-c): the kernel wrote the number
        if (sscanf(line, "%lx-%*x %*s %*s %*s %*s [heap]%n", &start, &end) == 1 && end)
            ranges_heap_start = start;
    }
    fclose(maps);
}

static void learn_stack(void)
{
    pthread_attr_t attributes;
    void *lowest;
    size_t bytes;
    ranges_stack = (struct address_range){1, 1};
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &lowest, &bytes) == 0) {
        ranges_stack.end = (uintptr_t)lowest + bytes;
        ranges_stack.start = ranges_stack.end - (bytes < DEEPEST_STACK ? bytes : DEEPEST_STACK);
    }
    pthread_attr_destroy(&attributes);
}

void ranges_learn(void)
{
    dl_iterate_phdr(learn_segments, NULL);
    learn_heap();
}

bool ranges_hold_otherwise(const void *first, size_t bytes)
{
    if (!ranges_stack.end) {
        learn_stack();
        return ranges_hold(first, bytes);
    }
    if (!segment_count || (uintptr_t)first >= segments[segment_count - 1].end)
        return false;
    for (int index = 0; index < segment_count; index++)
        if (range_holds(segments[index], (uintptr_t)first, bytes))
            return true;
    return false;
}
