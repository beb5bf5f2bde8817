/* What gpumpi remembers of a type lasts as long as it is needed, and no longer. */
#include <stdlib.h>

#include "sample.h"

/* An irregular type, so that it has a table on the device. */
static struct sample irregular(int blocks, int twist)
{
    int *places = test_alloc((size_t)blocks * sizeof *places);
    MPI_Datatype type;
    for (int i = 0; i < blocks; i++)
        places[i] = 4 * i + (i * i + twist * i) / 7 % 3;
    MPI_Type_create_indexed_block(blocks, 1, places, MPI_DOUBLE, &type);
    free(places);
    return sample_new(type, 1);
}

static void type_may_be_freed_while_a_message_uses_it(void)
{
    for (int blocks = 10; blocks <= 100000; blocks *= 100) {
        struct sample sample = irregular(blocks, 0);
        struct buffer buffer = test_rank ? buffer_new(MEM_DEVICE, sample.span)
                                         : buffer_from(MEM_DEVICE, sample.data, sample.span);
        char *expected = sample_unpacked(&sample, sample.bytes);
        MPI_Request request;
        if (test_rank == 0) {
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Isend(sample_origin(&sample, buffer.data), 1, sample.type, 1, 0, MPI_COMM_WORLD,
                      &request);
        } else {
            MPI_Irecv(sample_origin(&sample, buffer.data), 1, sample.type, 0, 0, MPI_COMM_WORLD,
                      &request);
        }
        sample_free(&sample);
        EXPECT(sample.type == MPI_DATATYPE_NULL);
        struct sample successor = irregular(blocks, 1);
        sample_expect_packs(&successor, MEM_DEVICE, MEM_DEVICE, 0);
        if (test_rank == 1)
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (test_rank == 1)
            EXPECT_CONTENTS(&buffer, expected);
        sample_free(&successor);
        free(expected);
        buffer_free(&buffer);
    }
}

/* The host MPI hands out the same handle each time. */
static void each_new_type_has_its_own_layout_and_memory_levels_off(void)
{
    unsigned long long held = 0;
    for (int round = 0; round < 60; round++) {
        struct sample sample = irregular(5000, round);
        sample_expect_packs(&sample, MEM_DEVICE, MEM_DEVICE, 0);
        sample_free(&sample);
        if (round == 5 && !test_is_bare())
            held = test_counter("held.device");
    }
    if (!test_is_bare())
        EXPECT_EQ(test_counter("held.device"), held);
}

struct callbacks {
    int copies, deletions;
};

static int on_copy(MPI_Datatype type, int key, void *state, void *in, void *out, int *copied)
{
    (void)type, (void)key, (void)in, (void)out;
    ((struct callbacks *)state)->copies++;
    *copied = 0;
    return MPI_SUCCESS;
}

static int on_delete(MPI_Datatype type, int key, void *value, void *state)
{
    (void)type, (void)key, (void)value;
    ((struct callbacks *)state)->deletions++;
    return MPI_SUCCESS;
}

static void attributes_are_not_copied_and_are_deleted_at_free(void)
{
    struct callbacks calls = {0};
    struct sample inner = irregular(20, 0);
    MPI_Datatype type;
    int key = 0;
    MPI_Type_contiguous(2, inner.type, &type);
    struct sample sample = sample_new(type, 1);
    MPI_Type_create_keyval(on_copy, on_delete, &key, &calls);
    MPI_Type_set_attr(sample.type, key, NULL);
    MPI_Type_set_attr(inner.type, key, NULL);
    sample_expect_arrives(&sample, MEM_DEVICE, MEM_DEVICE, sample.bytes);
    EXPECT_EQ(calls.deletions, 0);
    sample_free(&sample);
    EXPECT_EQ(calls.deletions, 1);
    sample_free(&inner);
    EXPECT_EQ(calls.deletions, 2);
    EXPECT_EQ(calls.copies, 0);
    MPI_Type_free_keyval(&key);
}

/* Both ranks are here at the same time, inside the call that ended the type's last request. */
static int exchange_on_delete(MPI_Datatype type, int key, void *value, void *state)
{
    (void)type, (void)key, (void)value;
    struct buffer out = buffer_new(MEM_DEVICE, 2 * MIB), in = buffer_new(MEM_DEVICE, 2 * MIB);
    buffer_fill(&out, 3);
    MPI_Sendrecv(out.data, 2 * MIB, MPI_BYTE, 1 - test_rank, 1, in.data, 2 * MIB, MPI_BYTE,
                 1 - test_rank, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&in, 3, in.size);
    buffer_free(&out);
    buffer_free(&in);
    ++*(int *)state;
    return MPI_SUCCESS;
}

/* Every host keeps the attributes of a freed type until its last request has gone. */
static void callback_runs_with_the_last_request_and_may_communicate(void)
{
    for (int persistent = 0; persistent < 2; persistent++) {
        struct sample sample = irregular(20, 0);
        struct buffer buffer = buffer_new(MEM_DEVICE, sample.span);
        double values[20] = {0};
        int key = 0, deletions = 0;
        MPI_Request request;
        MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, exchange_on_delete, &key, &deletions);
        MPI_Type_set_attr(sample.type, key, NULL);
        (persistent ? MPI_Recv_init : MPI_Irecv)(sample_origin(&sample, buffer.data), 1,
                                                 sample.type, 0, 0, MPI_COMM_SELF, &request);
        sample_free(&sample);
        EXPECT_EQ(deletions, 0);
        if (persistent) {
            MPI_Request_free(&request);
        } else {
            MPI_Send(values, 20, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        EXPECT_EQ(deletions, 1);
        MPI_Type_free_keyval(&key);
        buffer_free(&buffer);
    }
}

static int pack_on_delete(MPI_Datatype type, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    double data[100] = {0}, packed[20];
    int position = 0;
    return MPI_Pack(data, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF);
}

static void type_used_by_its_own_callback_leaves_no_record(void)
{
    int key = 0;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, pack_on_delete, &key, NULL);
    for (int round = 0; round < 8; round++) {
        struct sample sample = irregular(20 - round, round);
        MPI_Type_set_attr(sample.type, key, NULL);
        sample_expect_packs(&sample, MEM_DEVICE, MEM_DEVICE, 0);
        sample_free(&sample);
    }
    MPI_Type_free_keyval(&key);
}

static int pack_device_data_on_delete(MPI_Datatype type, int key, void *value, void *state)
{
    (void)key, (void)state;
    const struct sample *sample = value;
    struct buffer data = buffer_from(MEM_DEVICE, sample->data, sample->span);
    struct buffer packed = buffer_new(MEM_HOST, (size_t)sample->bytes);
    int position = 0;
    int result = MPI_Pack(sample_origin(sample, data.data), 1, type, packed.data, sample->bytes,
                          &position, MPI_COMM_SELF);
    bool is_opaque = test_mpi_is("Open MPI") && !test_is_bare();
    EXPECT_CLASS(result, is_opaque ? MPI_ERR_TYPE : MPI_SUCCESS);
    if (!is_opaque)
        EXPECT_CONTENTS(&packed, sample->packed);
    buffer_free(&packed);
    buffer_free(&data);
    return MPI_SUCCESS;
}

static void type_on_the_device_in_its_own_callback_works_or_is_an_error(void)
{
    int key = 0;
    struct sample sample = irregular(20, 0), twin = irregular(20, 0);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, pack_device_data_on_delete, &key, NULL);
    MPI_Type_set_attr(sample.type, key, &twin);
    sample_free(&sample);
    sample_free(&twin);
    MPI_Type_free_keyval(&key);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

/* MPICH returns the original's own handle. */
static void freeing_a_type_from_get_contents_spares_the_original(void)
{
    struct sample sample = irregular(20, 0);
    struct buffer buffer = buffer_new(MEM_DEVICE, sample.span);
    char *expected = sample_unpacked(&sample, sample.bytes);
    MPI_Datatype outer;
    MPI_Datatype alias;
    MPI_Request request;
    MPI_Aint no_addresses[1];
    int count = 0;
    MPI_Irecv(sample_origin(&sample, buffer.data), 1, sample.type, 0, 0, MPI_COMM_SELF, &request);
    MPI_Type_contiguous(2, sample.type, &outer);
    MPI_Type_get_contents(outer, 1, 0, 1, &count, no_addresses, &alias);
    MPI_Type_free(&alias);
    MPI_Type_free(&outer);
    sample_expect_packs(&sample, MEM_DEVICE, MEM_DEVICE, 0);
    MPI_Send(sample.packed, 20, MPI_DOUBLE, 0, 0, MPI_COMM_SELF);
    sample_free(&sample);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_CONTENTS(&buffer, expected);
    free(expected);
    buffer_free(&buffer);
}

/* The host gets a type of gpumpi's own for a receive of mixed members, and Open MPI passes that on
 * to the exported MPI_Sendrecv if a peer is null. Its handle then goes to one of the next types. */
static void type_that_the_host_passes_back_leaves_no_record(void)
{
    struct {
        double real;
        int whole;
    } records[100] = {{0, test_rank}};
    struct sample successors[16];
    for (int round = 0; round < 4; round++) {
        MPI_Datatype type;
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(double)},
                               (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
        MPI_Type_commit(&type);
        MPI_Sendrecv_replace(records, LENGTH(records), type, test_rank ? MPI_PROC_NULL : 1, 0,
                             test_rank ? 0 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT_EQ(records[0].whole, 0);
        MPI_Type_free(&type);
        for (int i = 0; i < LENGTH(successors); i++)
            successors[i] = irregular(10, i);
        for (int i = 0; i < LENGTH(successors); i++) {
            sample_expect_packs(&successors[i], MEM_DEVICE, MEM_DEVICE, 0);
            sample_free(&successors[i]);
        }
    }
}

TEST_MAIN(TEST_CASE(type_that_the_host_passes_back_leaves_no_record),
          TEST_CASE(type_may_be_freed_while_a_message_uses_it),
          TEST_CASE(each_new_type_has_its_own_layout_and_memory_levels_off),
          TEST_CASE(attributes_are_not_copied_and_are_deleted_at_free),
          TEST_CASE(callback_runs_with_the_last_request_and_may_communicate),
          TEST_CASE(type_used_by_its_own_callback_leaves_no_record),
          TEST_CASE(type_on_the_device_in_its_own_callback_works_or_is_an_error),
          TEST_CASE(freeing_a_type_from_get_contents_spares_the_original))
