#include "exchange.h"

#include <stdlib.h>
#include <string.h>

static void pass(const struct buffer *buffer, uint64_t seed, int count, MPI_Datatype type)
{
    if (test_rank == 0) {
        buffer_fill(buffer, seed);
        MPI_Send(buffer->data, count, type, 1, 0, MPI_COMM_WORLD);
    } else {
        buffer_clear(buffer);
        MPI_Recv(buffer->data, count, type, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

void expect_whole_arrives(const struct buffer *buffer, uint64_t seed)
{
    pass(buffer, seed, (int)buffer->size, MPI_BYTE);
    EXPECT_PATTERN(buffer, seed, buffer->size);
}

/* The start, the middle, where a VMM buffer's mappings meet, and the end. */
void expect_selection_arrives(const struct buffer *buffer, uint64_t seed)
{
    int size = (int)buffer->size;
    int lengths[] = {size / 6, 32, 16};
    int places[] = {0, size / 2 - 16, size - 16};
    MPI_Datatype type;
    MPI_Type_indexed(LENGTH(places), lengths, places, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    pass(buffer, seed, 1, type);
    MPI_Type_free(&type);
    if (test_rank == 0)
        return;
    char *expected = test_alloc(buffer->size);
    memset(expected, BUFFER_BLANK, buffer->size);
    for (int i = 0; i < LENGTH(places); i++)
        pattern_write(expected + places[i], seed, (size_t)places[i], (size_t)lengths[i]);
    EXPECT_CONTENTS(buffer, expected);
    free(expected);
}

void expect_traffic(enum mem_kind from, enum mem_kind to)
{
    size_t sizes[] = {SMALL, LARGE};
    for (int i = 0; i < LENGTH(sizes); i++) {
        struct buffer buffer = buffer_new(test_rank ? to : from, sizes[i]);
        test_context("%zu bytes from %s to %s", sizes[i], mem_kind_name(from), mem_kind_name(to));
        expect_whole_arrives(&buffer, 1);
        expect_selection_arrives(&buffer, 2);
        buffer_free(&buffer);
    }
}

/* The first derived type meets a busy GPU, behind which the driver would not load a kernel. */
void expect_traffic_while_busy(void (*while_busy)(traffic_function *traffic,
                                                  const struct buffer *buffer, void *state),
                               void *state)
{
    struct buffer buffers[] = {buffer_new(MEM_DEVICE, SMALL), buffer_new(MEM_DEVICE, LARGE)};
    for (int i = 0; i < LENGTH(buffers); i++) {
        test_context("%zu contiguous bytes", buffers[i].size);
        while_busy(expect_whole_arrives, &buffers[i], state);
    }
    for (int i = 0; i < LENGTH(buffers); i++) {
        test_context("a selection of %zu bytes", buffers[i].size);
        while_busy(expect_selection_arrives, &buffers[i], state);
        buffer_free(&buffers[i]);
    }
}

bool has_two_devices(void)
{
    int devices = 0;
    CUDA_OK(cudaGetDeviceCount(&devices));
    if (devices < 2)
        test_skip("needs two GPUs");
    return devices >= 2;
}

long long driver_calls(const char *name)
{
    long long (*count)(const char *) = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return count ? count(name) : 0;
}

void send_one(const struct buffer *buffer, uint64_t seed)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int count = (int)buffer->size;
    if (test_rank == 0) {
        buffer_fill(buffer, seed);
        MPI_Isend(buffer->data, count, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        buffer_clear(buffer);
        MPI_Recv(buffer->data, count, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
    EXPECT_PATTERN(buffer, seed, buffer->size);
}
