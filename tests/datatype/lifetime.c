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

struct last_use {
    struct sample twin;
    enum mem_kind kind;
    int calls;
};

static int pack_on_delete(MPI_Datatype type, int key, void *value, void *state)
{
    (void)key, (void)state;
    struct last_use *use = value;
    const struct sample *sample = &use->twin;
    struct buffer data = buffer_from(use->kind, sample->data, sample->span);
    struct buffer packed = buffer_new(MEM_HOST, (size_t)sample->bytes);
    int position = 0;
    MPI_Pack(sample_origin(sample, data.data), 1, type, packed.data, sample->bytes, &position,
             MPI_COMM_SELF);
    EXPECT_CONTENTS(&packed, sample->packed);
    buffer_free(&packed);
    buffer_free(&data);
    use->calls++;
    return MPI_SUCCESS;
}

static void end_with_an_outer_type(struct sample *sample)
{
    MPI_Datatype outer;
    MPI_Type_contiguous(2, sample->type, &outer);
    sample_free(sample);
    MPI_Type_free(&outer);
}

static void end_with_a_host_send(struct sample *sample)
{
    double packed[20];
    MPI_Request request;
    struct buffer data = buffer_from(MEM_HOST, sample->data, sample->span);
    MPI_Issend(sample_origin(sample, data.data), 1, sample->type, 0, 0, MPI_COMM_SELF, &request);
    sample_free(sample);
    MPI_Recv(packed, LENGTH(packed), MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    buffer_free(&data);
}

/* The duplicate has the attribute too, so the callback runs twice. */
static void end_with_a_duplicate(struct sample *sample)
{
    MPI_Datatype duplicate;
    MPI_Type_dup(sample->type, &duplicate);
    sample_free(sample);
    MPI_Type_free(&duplicate);
}

/* Each round's types get the handles of the last one's. */
static void type_works_in_its_own_callback_and_leaves_no_record(void)
{
    static void (*const endings[])(struct sample *) = {sample_free, end_with_an_outer_type,
                                                       end_with_a_host_send, end_with_a_duplicate};
    int key = 0;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, pack_on_delete, &key, NULL);
    for (int round = 0; round < 4 * LENGTH(endings); round++) {
        struct sample sample = irregular(20 - round, round);
        struct last_use use = {irregular(20 - round, round), round % 2 ? MEM_DEVICE : MEM_HOST, 0};
        void (*end)(struct sample *) = endings[round / 4];
        test_context("round %d", round);
        MPI_Type_set_attr(sample.type, key, &use);
        if (round % 4 >= 2)
            sample_expect_packs(&sample, MEM_DEVICE, MEM_DEVICE, 0);
        end(&sample);
        EXPECT_EQ(use.calls, end == end_with_a_duplicate ? 2 : 1);
        struct sample successor = irregular(30, round + 1);
        sample_expect_packs(&successor, MEM_DEVICE, MEM_DEVICE, 0);
        sample_free(&successor);
        sample_free(&use.twin);
    }
    MPI_Type_free_keyval(&key);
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
          TEST_CASE(type_works_in_its_own_callback_and_leaves_no_record),
          TEST_CASE(freeing_a_type_from_get_contents_spares_the_original))
