/* Most point-to-point cases send from rank 0 to rank 1, once for each variant of size and memory.
 */
#ifndef GPUMPI_TESTS_P2P_VARIANT_H
#define GPUMPI_TESTS_P2P_VARIANT_H

#include "../support/harness.h"

#define WORLD MPI_COMM_WORLD
#define SENDER 0
#define RECEIVER 1
#define TAG 5

/* A size for each way that a message travels. */
#define TINY ((size_t)24)
#define OFFER_SIZED ((size_t)352)
#define SMALL ((size_t)5000)
#define MEDIUM ((size_t)300008)
#define LARGE (MIB + 200008)

struct variant {
    size_t size;
    enum mem_kind send_kind;
    enum mem_kind receive_kind;
    uint64_t seed; /* differs between variants, so that an earlier message is never the right one */
};

typedef void variant_test(const struct variant *variant);

/* Runs the test for every pairing of host and device memory, at the five sizes above or at these.
 */
void each_variant(variant_test *test);
void each_variant_of(variant_test *test, const size_t *sizes, int count);

/* Defines a case whose body sees one variant at a time, as `v`. */
#define VARIANT_CASE(name)                                                                         \
    static variant_test name##_variant;                                                            \
    static void name(void)                                                                         \
    {                                                                                              \
        each_variant(name##_variant);                                                              \
    }                                                                                              \
    static void name##_variant(const struct variant *v)

struct buffer patterned(enum mem_kind kind, size_t size, uint64_t seed);

/* The sender's buffer, filled, or the receiver's, blank and `spare` bytes longer than the message.
 */
struct buffer variant_buffer(const struct variant *variant, size_t spare);

/* Expects the buffer to hold the variant's message and nothing more, and frees it. */
#define FINISH(buffer, variant) variant_finish(__FILE__, __LINE__, buffer, variant)
void variant_finish(const char *file, int line, struct buffer *buffer,
                    const struct variant *variant);

/* The first three arguments of an MPI call, for the whole buffer. */
#define BYTES(buffer) (buffer).data, (int)(buffer).size, MPI_BYTE

/* One blocking message from SENDER to RECEIVER of `comm`, checked. */
void transfer_on(MPI_Comm comm, const struct variant *variant);
void transfer(const struct variant *variant);

/* A message of `size` bytes between device buffers. */
void transfer_device(size_t size);

#endif
