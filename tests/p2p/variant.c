#include "variant.h"

static uint64_t next_seed = 1000;

void each_variant_of(variant_test *test, const size_t *sizes, int count)
{
    static const enum mem_kind kinds[] = {MEM_DEVICE, MEM_HOST};
    for (int i = 0; i < count; i++) {
        for (int pairing = 0; pairing < 4; pairing++) {
            struct variant variant = {sizes[i], kinds[pairing / 2], kinds[pairing % 2], next_seed};
            next_seed += 1000;
            test_context("%zu bytes, %s to %s", variant.size, mem_kind_name(variant.send_kind),
                         mem_kind_name(variant.receive_kind));
            test(&variant);
        }
    }
}

void each_variant(variant_test *test)
{
    static const size_t sizes[] = {TINY, OFFER_SIZED, SMALL, MEDIUM, LARGE};
    each_variant_of(test, sizes, LENGTH(sizes));
}

struct buffer patterned(enum mem_kind kind, size_t size, uint64_t seed)
{
    struct buffer buffer = buffer_new(kind, size);
    buffer_fill(&buffer, seed);
    return buffer;
}

struct buffer variant_buffer(const struct variant *variant, size_t spare)
{
    if (test_rank == SENDER)
        return patterned(variant->send_kind, variant->size, variant->seed);
    return buffer_new(variant->receive_kind, variant->size + spare);
}

void variant_finish(const char *file, int line, struct buffer *buffer,
                    const struct variant *variant)
{
    buffer_expect_pattern(file, line, buffer, variant->seed, variant->size);
    buffer_free_at(file, line, buffer);
}

void transfer_on(MPI_Comm comm, const struct variant *variant)
{
    int rank = 0;
    MPI_Comm_rank(comm, &rank);
    if (rank == SENDER) {
        struct buffer buffer = patterned(variant->send_kind, variant->size, variant->seed);
        MPI_Send(BYTES(buffer), RECEIVER, TAG, comm);
        FINISH(&buffer, variant);
    } else if (rank == RECEIVER) {
        struct buffer buffer = buffer_new(variant->receive_kind, variant->size);
        MPI_Status status;
        MPI_Recv(BYTES(buffer), SENDER, TAG, comm, &status);
        FINISH(&buffer, variant);
        EXPECT_STATUS(&status, SENDER, TAG, variant->size);
    }
}

void transfer(const struct variant *variant)
{
    transfer_on(WORLD, variant);
}

void transfer_device(size_t size)
{
    transfer(&(struct variant){size, MEM_DEVICE, MEM_DEVICE, next_seed++});
}
