/* gpumpi.h and the counters as the first release had them. Programs in the field depend on every
 * line here: add to it, and change nothing. test_release.py holds the rest of the interface. */
#include <stdio.h>

#include "../support/harness.h"
#include "gpumpi.h"

#define HAS_TYPE(function, type)                                                                   \
    _Static_assert(__builtin_types_compatible_p(__typeof__(function), type), #function)

HAS_TYPE(gpumpi_version, const char *(void));
HAS_TYPE(gpumpi_memory_kind, enum gpumpi_memory(const void *));
HAS_TYPE(gpumpi_warm_up, int(const void *, size_t));
HAS_TYPE(gpumpi_counter, int(const char *, unsigned long long *));
_Static_assert(GPUMPI_MEMORY_UNKNOWN == -1 && GPUMPI_MEMORY_HOST == 0 &&
                   GPUMPI_MEMORY_DEVICE == 1 && GPUMPI_MEMORY_MANAGED == 2,
               "enum gpumpi_memory");

/* The library is preloaded. */
#pragma weak gpumpi_counter

static void expect_counters(const char *group, const char *const *names, int count)
{
    for (int index = 0; index < count; index++) {
        char name[64];
        unsigned long long value = 1;
        snprintf(name, sizeof name, "%s.%s", group, names[index]);
        test_context("%s", name);
        EXPECT_EQ(gpumpi_counter(name, &value), 0);
        EXPECT_EQ(value, 0);
    }
}

static void every_counter_exists_and_starts_at_zero(void)
{
    const char *routes[] = {"whole", "ring", "ipc", "relay", "messages", "passthrough"};
    const char *reasons[] = {"spill",         "pinned_limit", "pin_refused", "device_memory",
                             "shared_memory", "ipc_refused",  "no_kernels"};
    const char *memories[] = {"pinned", "device", "mapped"};
    const char *waits[] = {"default_stream"};
    if (test_skip_if_bare())
        return;
    expect_counters("transfers", routes, LENGTH(routes));
    expect_counters("bytes", routes, LENGTH(routes));
    expect_counters("fallbacks", reasons, LENGTH(reasons));
    expect_counters("held", memories, LENGTH(memories));
    expect_counters("peak", memories, LENGTH(memories));
    expect_counters("nanoseconds", waits, LENGTH(waits));
    unsigned long long value;
    EXPECT_EQ(gpumpi_counter("transfers.by_post", &value), -1);
}

TEST_MAIN(TEST_CASE(every_counter_exists_and_starts_at_zero))
