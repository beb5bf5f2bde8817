/* The two sides of a message may use different datatypes with the same signature. */
#include <stdlib.h>
#include <string.h>

#include "variant.h"

/* `count` elements of `type`, and where their data lies: `runs` runs of bytes, one every `stride`.
 */
struct shape {
    MPI_Datatype type;
    int count;
    size_t runs, run, stride;
};

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static struct shape plain_doubles(size_t doubles)
{
    MPI_Datatype type;
    MPI_Type_dup(MPI_DOUBLE, &type);
    return (struct shape){type, (int)doubles, doubles, 8, 8};
}

static struct shape vector_of_doubles(size_t doubles)
{
    MPI_Datatype type;
    MPI_Type_vector((int)doubles, 1, 2, MPI_DOUBLE, &type);
    return (struct shape){committed(type), 1, doubles, 8, 16};
}

static struct shape spaced_doubles(size_t doubles)
{
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 24, &type);
    return (struct shape){committed(type), (int)doubles, doubles, 8, 24};
}

static struct shape records(size_t count, size_t stride)
{
    MPI_Datatype record;
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8},
                           (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &record);
    MPI_Type_create_resized(record, 0, (MPI_Aint)stride, &type);
    MPI_Type_free(&record);
    return (struct shape){committed(type), (int)count, count, 12, stride};
}

/* Blank memory in which the shape's first `bytes` of data are the pattern. */
static char *laid_out(const struct shape *shape, uint64_t seed, size_t bytes)
{
    char *memory = test_alloc(shape->runs * shape->stride);
    memset(memory, BUFFER_BLANK, shape->runs * shape->stride);
    for (size_t done = 0, i = 0; done < bytes; done += shape->run, i++)
        pattern_write(memory + i * shape->stride, seed, done, shape->run);
    return memory;
}

/* Frees both types, right after the operations have started. */
static void transfer_shapes(const struct variant *v, struct shape from, struct shape to)
{
    size_t bytes = from.runs * from.run;
    const struct shape *own = test_rank == SENDER ? &from : &to;
    char *expected = laid_out(own, v->seed, bytes);
    struct buffer buffer;
    MPI_Request request;
    MPI_Status status;
    if (test_rank == SENDER) {
        buffer = buffer_from(v->send_kind, expected, from.runs * from.stride);
        MPI_Isend(buffer.data, from.count, from.type, RECEIVER, TAG, WORLD, &request);
    } else {
        buffer = buffer_new(v->receive_kind, to.runs * to.stride);
        MPI_Irecv(buffer.data, to.count, to.type, SENDER, TAG, WORLD, &request);
    }
    MPI_Type_free(&from.type);
    MPI_Type_free(&to.type);
    MPI_Wait(&request, &status);
    EXPECT_CONTENTS(&buffer, expected);
    if (test_rank == RECEIVER)
        EXPECT_STATUS(&status, SENDER, TAG, bytes);
    buffer_free(&buffer);
    free(expected);
}

VARIANT_CASE(strided_send_fills_a_plain_receive)
{
    transfer_shapes(v, vector_of_doubles(v->size / 8), plain_doubles(v->size / 8));
}

VARIANT_CASE(plain_send_leaves_the_gaps_of_a_strided_receive)
{
    transfer_shapes(v, plain_doubles(v->size / 8), spaced_doubles(v->size / 8));
}

VARIANT_CASE(short_message_ends_inside_a_derived_element)
{
    transfer_shapes(v, spaced_doubles(v->size / 8), vector_of_doubles(v->size / 8 + 50));
}

VARIANT_CASE(mixed_records_keep_their_signature)
{
    if (test_mpi_is("MPICH 5") && !test_shares_node(1 - test_rank)) {
        test_skip("the host MPI fails where its own segments split a record");
        return;
    }
    transfer_shapes(v, records(v->size / 12, 16), records(v->size / 12 + 1, 24));
}

VARIANT_CASE(counts_are_in_the_receivers_elements)
{
    const MPI_Datatype types[] = {MPI_SHORT,           MPI_FLOAT, MPI_UINT64_T,
                                  MPI_C_FLOAT_COMPLEX, MPI_2INT,  MPI_PACKED};
    const int type_sizes[] = {2, 4, 8, 8, 8, 1};
    for (int i = 0; i < LENGTH(types); i++) {
        struct buffer buffer = variant_buffer(v, 32);
        int count = (int)buffer.size / type_sizes[i];
        if (test_rank == SENDER) {
            MPI_Send(buffer.data, count, types[i], RECEIVER, TAG, WORLD);
        } else {
            MPI_Status status;
            MPI_Recv(buffer.data, count, types[i], SENDER, TAG, WORLD, &status);
            MPI_Get_count(&status, types[i], &count);
            EXPECT_EQ(count, v->size / type_sizes[i]);
        }
        FINISH(&buffer, v);
    }
}

VARIANT_CASE(typed_message_can_be_received_as_packed)
{
    struct buffer buffer = variant_buffer(v, 0);
    if (test_rank == SENDER)
        MPI_Send(buffer.data, (int)v->size / 4, MPI_INT, RECEIVER, TAG, WORLD);
    else
        MPI_Recv(buffer.data, (int)v->size, MPI_PACKED, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    FINISH(&buffer, v);
}

static void long_doubles_keep_their_value(void)
{
    enum {
        COUNT = 80000
    };
    long double *values = test_alloc(COUNT * sizeof *values);
    for (int i = 0; i < COUNT; i++)
        values[i] = test_rank == SENDER ? i / 3.0L : -1;
    struct buffer buffer = buffer_from(MEM_DEVICE, values, COUNT * sizeof *values);
    if (test_rank == SENDER)
        MPI_Send(buffer.data, COUNT, MPI_LONG_DOUBLE, RECEIVER, TAG, WORLD);
    else
        MPI_Recv(buffer.data, COUNT, MPI_LONG_DOUBLE, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    buffer_read(&buffer, 0, values, buffer.size);
    int right = 0;
    for (int i = 0; i < COUNT; i++)
        right += values[i] == i / 3.0L;
    EXPECT_EQ(right, COUNT);
    buffer_free(&buffer);
    free(values);
}

VARIANT_CASE(bottom_reaches_host_and_device_fields)
{
    struct buffer field = variant_buffer(v, 0);
    struct buffer header = buffer_new(test_rank == SENDER ? v->receive_kind : v->send_kind, 16);
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(header.data, &addresses[0]);
    MPI_Get_address(field.data, &addresses[1]);
    MPI_Type_create_struct(2, (int[]){4, (int)v->size / 8}, addresses,
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    if (test_rank == SENDER) {
        buffer_fill(&header, v->seed + 1);
        MPI_Send(MPI_BOTTOM, 1, type, RECEIVER, TAG, WORLD);
    } else {
        MPI_Recv(MPI_BOTTOM, 1, type, SENDER, TAG, WORLD, MPI_STATUS_IGNORE);
    }
    EXPECT_PATTERN(&header, v->seed + 1, 16);
    FINISH(&field, v);
    buffer_free(&header);
    MPI_Type_free(&type);
}

/* MPICH 4.0 takes an element's size from the bits of a derived type's handle, which grow with the
 * number of types. */
static void packing_is_whole_among_many_types(void)
{
    static MPI_Datatype others[1100];
    static char room[KIB];
    const int spread[] = {1, 0, 2, 0, 3};
    int sent[3] = {0}, packed[3] = {0}, size, position = 0;
    void *detached;
    MPI_Datatype type;
    for (int i = 0; i < LENGTH(others); i++)
        MPI_Type_contiguous(2, MPI_INT, &others[i]);
    MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    struct buffer buffer = buffer_from(MEM_DEVICE, spread, sizeof spread);
    MPI_Buffer_attach(room, sizeof room);
    MPI_Bsend(buffer.data, 1, type, 1 - test_rank, 0, MPI_COMM_WORLD);
    MPI_Recv(sent, 3, MPI_INT, 1 - test_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Pack(buffer.data, 1, type, packed, sizeof packed, &position, MPI_COMM_WORLD);
    for (int i = 0; i < 3; i++) {
        EXPECT_EQ(sent[i], i + 1);
        EXPECT_EQ(packed[i], i + 1);
    }
    MPI_Buffer_detach(&detached, &size);
    buffer_free(&buffer);
    MPI_Type_free(&type);
    for (int i = 0; i < LENGTH(others); i++)
        MPI_Type_free(&others[i]);
}

TEST_MAIN(TEST_CASE(strided_send_fills_a_plain_receive),
          TEST_CASE(plain_send_leaves_the_gaps_of_a_strided_receive),
          TEST_CASE(short_message_ends_inside_a_derived_element),
          TEST_CASE(mixed_records_keep_their_signature),
          TEST_CASE(counts_are_in_the_receivers_elements),
          TEST_CASE(typed_message_can_be_received_as_packed),
          TEST_CASE(long_doubles_keep_their_value), TEST_CASE(packing_is_whole_among_many_types),
          TEST_CASE(bottom_reaches_host_and_device_fields))
