/* An irregular type's first use uploads its description. No start waits for that, and no kernel of
 * any rank runs ahead of it. Needs the simulated driver, with a long delay, and GPUMPI_SYNC=none.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "../support/harness.h"

enum {
    BLOCKS = 20000,
    PITCH = 16,
    BLOCK_BYTES = 8,
    WARM_UPS = 4
};

static long long waits_for_the_gpu(void)
{
    long long (*calls)(const char *) = NULL;
    *(void **)&calls = dlsym(RTLD_DEFAULT, "gpumpi_sim_call_count");
    return calls("cuStreamSynchronize") + calls("cuEventSynchronize") + calls("cuCtxSynchronize");
}

static int place_of(int block, int round)
{
    return block * PITCH + (block * (block + round) / 3 + round) % (PITCH - BLOCK_BYTES);
}

static MPI_Datatype type_of(int round)
{
    MPI_Datatype type;
    int *places = test_alloc(BLOCKS * sizeof *places);
    for (int block = 0; block < BLOCKS; block++)
        places[block] = place_of(block, round);
    MPI_Type_create_indexed_block(BLOCKS, BLOCK_BYTES, places, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    free(places);
    return type;
}

static void expect_blocks(const struct buffer *buffer, int round)
{
    unsigned char *expected = test_alloc(buffer->size);
    for (size_t index = 0; index < buffer->size; index++)
        expected[index] = BUFFER_BLANK;
    for (int block = 0; block < BLOCKS; block++) {
        size_t place = (size_t)place_of(block, round);
        pattern_write(expected + place, 1, place, BLOCK_BYTES);
    }
    EXPECT_CONTENTS(buffer, expected);
    free(expected);
}

/* Data goes from rank 1 to rank 0, in a new type each round. */
static void expect_prompt_starts(void (*start)(void *data, MPI_Datatype type, MPI_Request *request))
{
    struct buffer buffer = buffer_new(MEM_DEVICE, (size_t)BLOCKS * PITCH);
    if (test_rank == 1)
        buffer_fill(&buffer, 1);
    for (int round = 0; round < WARM_UPS + 2; round++) {
        MPI_Request request;
        MPI_Datatype type = type_of(round);
        test_context("round %d", round);
        if (test_rank == 0)
            buffer_clear(&buffer);
        MPI_Barrier(MPI_COMM_WORLD);
        long long before = waits_for_the_gpu();
        start(buffer.data, type, &request);
        if (round >= WARM_UPS)
            EXPECT_EQ(waits_for_the_gpu() - before, 0);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (test_rank == 0)
            expect_blocks(&buffer, round);
        MPI_Type_free(&type);
    }
    buffer_free(&buffer);
}

static void start_message(void *data, MPI_Datatype type, MPI_Request *request)
{
    if (test_rank == 1)
        MPI_Isend(data, 1, type, 0, 0, MPI_COMM_WORLD, request);
    else
        MPI_Irecv(data, 1, type, 1, 0, MPI_COMM_WORLD, request);
}

/* The root comes last, so rank 0 is ready to read the root's description as soon as it is named. */
static void start_broadcast(void *data, MPI_Datatype type, MPI_Request *request)
{
    test_sleep(test_rank == 1 ? 0.2 : 0);
    MPI_Ibcast(data, 1, type, 1, MPI_COMM_WORLD, request);
}

static void message_starts_without_waiting(void)
{
    expect_prompt_starts(start_message);
}

static void collective_starts_without_waiting(void)
{
    expect_prompt_starts(start_broadcast);
}

TEST_MAIN(TEST_CASE(message_starts_without_waiting), TEST_CASE(collective_starts_without_waiting))
