/* Types built from addresses, whose blocks lie in several allocations and kinds of memory. */
#include <stdlib.h>

#include "../support/harness.h"

enum {
    MOST_FIELDS = 4,
    SEED = 5
};

struct record {
    int count;
    struct buffer fields[MOST_FIELDS];
    size_t bytes;
    void *base;
    MPI_Datatype type;
};

static void describe(struct record *record)
{
    int lengths[MOST_FIELDS];
    MPI_Aint addresses[MOST_FIELDS];
    MPI_Datatype types[MOST_FIELDS];
    for (int i = 0; i < record->count; i++) {
        lengths[i] = (int)(record->fields[i].size / sizeof(int));
        types[i] = MPI_INT;
        MPI_Get_address(record->fields[i].data, &addresses[i]);
        addresses[i] -= (MPI_Aint)record->base;
        record->bytes += record->fields[i].size;
    }
    MPI_Type_create_struct(record->count, lengths, addresses, types, &record->type);
    MPI_Type_commit(&record->type);
}

/* The fields are `size` bytes long, each `growth` more than the last. */
static struct record record_new(const enum mem_kind *kinds, int count, size_t size, size_t growth,
                                bool relative)
{
    struct record record = {.count = count};
    for (int i = 0; i < count; i++)
        record.fields[i] = buffer_new(kinds[i], size + (size_t)i * growth);
    record.base = relative ? record.fields[0].data : MPI_BOTTOM;
    describe(&record);
    return record;
}

static void record_free(struct record *record)
{
    for (int i = 0; i < record->count; i++)
        buffer_free(&record->fields[i]);
    MPI_Type_free(&record->type);
}

/* The pattern goes from a plain buffer on rank 0 into rank 1's record, and comes back. */
static void expect_round_trip(struct record *record)
{
    struct buffer plain = buffer_new(MEM_DEVICE, record->bytes);
    int count = (int)(record->bytes / sizeof(int));
    if (test_rank == 0) {
        buffer_fill(&plain, SEED);
        MPI_Send(plain.data, count, MPI_INT, 1, 0, MPI_COMM_WORLD);
        buffer_clear(&plain);
        MPI_Recv(plain.data, count, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        char *expected = test_alloc(record->bytes);
        size_t offset = 0;
        int position = 0;
        pattern_write(expected, SEED, 0, record->bytes);
        MPI_Recv(record->base, 1, record->type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < record->count; offset += record->fields[i++].size)
            EXPECT_CONTENTS(&record->fields[i], expected + offset);
        MPI_Send(record->base, 1, record->type, 0, 0, MPI_COMM_WORLD);
        /* MPICH's MPI_Pack refuses MPI_BOTTOM as a null pointer. */
        if (record->base != MPI_BOTTOM)
            MPI_Pack(record->base, 1, record->type, plain.data, (int)record->bytes, &position,
                     MPI_COMM_SELF);
        else
            buffer_fill(&plain, SEED);
        free(expected);
    }
    EXPECT_PATTERN(&plain, SEED, record->bytes);
    buffer_free(&plain);
}

static void expect_fields_arrive(const enum mem_kind *kinds, int count)
{
    for (int variant = 0; variant < 8; variant++) {
        size_t size = variant & 1 ? 200 * KIB : 24;
        size_t growth = variant & 2 ? 4 : 0;
        test_context("%zu bytes growing by %zu, %s", size, growth,
                     variant & 4 ? "relative" : "MPI_BOTTOM");
        struct record record = record_new(kinds, count, size, growth, variant & 4);
        expect_round_trip(&record);
        record_free(&record);
    }
}

static void one_device_field_arrives(void)
{
    expect_fields_arrive((enum mem_kind[]){MEM_DEVICE}, 1);
}

static void host_and_device_fields_arrive(void)
{
    expect_fields_arrive((enum mem_kind[]){MEM_HOST, MEM_DEVICE}, 2);
    expect_fields_arrive((enum mem_kind[]){MEM_DEVICE, MEM_PINNED, MEM_MANAGED, MEM_HOST}, 4);
}

static void fields_in_several_device_allocations_arrive(void)
{
    expect_fields_arrive((enum mem_kind[]){MEM_DEVICE, MEM_DEVICE, MEM_DEVICE}, 3);
    expect_fields_arrive((enum mem_kind[]){MEM_POOL, MEM_DEVICE, MEM_VMM}, 3);
}

/* Static data lies below device memory and the stack above it, so both ends look like the host. */
static void device_field_between_host_fields_arrives(void)
{
    static int low[2 * BUFFER_GUARD];
    int high[2 * BUFFER_GUARD];
    struct record record = {.count = 3, .base = MPI_BOTTOM};
    record.fields[0] = (struct buffer){.data = low, .size = sizeof low, .kind = MEM_HOST};
    record.fields[1] = buffer_new(MEM_DEVICE, 40);
    record.fields[2] = (struct buffer){.data = high, .size = sizeof high, .kind = MEM_HOST};
    describe(&record);
    expect_round_trip(&record);
    buffer_free(&record.fields[1]);
    MPI_Type_free(&record.type);
}

/* Such blocks look like one run that leaves its allocation. */
static void fields_in_allocations_that_adjoin_arrive(void)
{
    struct record record = {.count = 3, .base = MPI_BOTTOM};
    if (test_skip_if_bare())
        return;
    for (int i = 0; i < record.count; i++) {
        record.fields[i] = (struct buffer){.size = 4 * KIB, .kind = MEM_DEVICE};
        CUDA_OK(cudaMalloc(&record.fields[i].data, record.fields[i].size));
    }
    describe(&record);
    expect_round_trip(&record);
    for (int i = 0; i < record.count; i++)
        CUDA_OK(cudaFree(record.fields[i].data));
    MPI_Type_free(&record.type);
}

static void fields_on_two_devices_arrive(void)
{
    int devices = 0;
    if (test_skip_if_bare())
        return;
    CUDA_OK(cudaGetDeviceCount(&devices));
    if (devices < 2) {
        test_skip("needs two GPUs");
        return;
    }
    for (size_t size = 24; size < MIB; size *= 10000) {
        struct record record = {.count = 2};
        for (int i = 0; i < record.count; i++) {
            CUDA_OK(cudaSetDevice(1 - i));
            record.fields[i] = buffer_new(MEM_DEVICE, size);
        }
        record.base = record.fields[0].data;
        describe(&record);
        expect_round_trip(&record);
        record_free(&record);
    }
}

/* One element of each array, resized so that a count steps through them together. */
static void parallel_arrays_interleave(void)
{
    enum {
        COUNT = 1000
    };
    static int values[2][COUNT];
    static int packed[COUNT][2];
    for (int i = 0; i < COUNT; i++) {
        packed[i][0] = values[0][i] = i;
        packed[i][1] = values[1][i] = -i;
    }
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        struct buffer arrays[] = {buffer_new(MEM_DEVICE, sizeof values[0]),
                                  buffer_new(kind, sizeof values[1])};
        MPI_Aint addresses[2];
        MPI_Datatype pair;
        MPI_Datatype type;
        for (int i = 0; i < 2; i++)
            MPI_Get_address(arrays[i].data, &addresses[i]);
        MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &pair);
        MPI_Type_create_resized(pair, addresses[0], sizeof(int), &type);
        MPI_Type_commit(&type);
        MPI_Sendrecv(packed, 2 * COUNT, MPI_INT, 0, 0, MPI_BOTTOM, COUNT, type, 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        for (int i = 0; i < 2; i++) {
            EXPECT_CONTENTS(&arrays[i], values[i]);
            buffer_free(&arrays[i]);
        }
        MPI_Type_free(&pair);
        MPI_Type_free(&type);
    }
}

TEST_MAIN(TEST_CASE(parallel_arrays_interleave), TEST_CASE(one_device_field_arrives),
          TEST_CASE(host_and_device_fields_arrive),
          TEST_CASE(fields_in_several_device_allocations_arrive),
          TEST_CASE(device_field_between_host_fields_arrives),
          TEST_CASE(fields_in_allocations_that_adjoin_arrive),
          TEST_CASE(fields_on_two_devices_arrive))
