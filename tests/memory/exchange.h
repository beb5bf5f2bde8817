/* One message from rank 0 to rank 1, with the sizes and shapes that take different routes. */
#ifndef GPUMPI_TESTS_MEMORY_EXCHANGE_H
#define GPUMPI_TESTS_MEMORY_EXCHANGE_H

#include <dlfcn.h>

#include "../../include/gpumpi.h"
#include "../support/harness.h"

#define SMALL ((size_t)96)
#define LARGE (6 * MIB)

/* How long a held stream stays so, if a call waits for it by mistake. */
#define PATIENCE_SECONDS (test_is_simulated() ? 30.0 : 3.0)

/* A function of gpumpi.h, which the tests do not link. */
#define API(name) ((__typeof__(&(name)))dlsym(RTLD_DEFAULT, #name))

/* How often this process has called a function of the simulated driver; 0 on a real one. */
long long driver_calls(const char *name);

/* Rank 0 fills its buffer with the pattern and sends it; rank 1 expects it in its own. */
void expect_whole_arrives(const struct buffer *buffer, uint64_t seed);

/* The same for an irregular selection of its bytes, which takes a kernel and a table. */
void expect_selection_arrives(const struct buffer *buffer, uint64_t seed);

/* Both, small and large, in new buffers of the current device. */
void expect_traffic(enum mem_kind from, enum mem_kind to);

/* Gives `while_busy` each kind of traffic to run while it keeps the GPU at work. */
typedef void traffic_function(const struct buffer *buffer, uint64_t seed);
void expect_traffic_while_busy(void (*while_busy)(traffic_function *traffic,
                                                  const struct buffer *buffer, void *state),
                               void *state);

/* Whether the process sees two GPUs. If not, the case is marked as skipped. */
bool has_two_devices(void);

/* A send that is waited for spills to the host if its receiver is slow, so this one is not. */
void send_one(const struct buffer *buffer, uint64_t seed);

#endif
