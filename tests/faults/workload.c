/* A short job that takes every route once and checks its data, for running under faults. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../support/harness.h"

static const size_t SIZES[] = {8, 48 * KIB, 600 * KIB, 3 * MIB};

/* Differs between jobs that run side by side, so that data from the wrong one shows. */
static uint64_t seed_of(int rank)
{
    const char *job = getenv("TEST_JOB");
    return (job ? 100 * strtoull(job, NULL, 10) : 0) + (uint64_t)rank + 1;
}

static int next_rank(void)
{
    return (test_rank + 1) % test_ranks;
}

static int previous_rank(void)
{
    return (test_rank + test_ranks - 1) % test_ranks;
}

static void pass_on(enum mem_kind from, enum mem_kind to, size_t size)
{
    struct buffer out = buffer_new(from, size);
    struct buffer in = buffer_new(to, size);
    test_context("%zu bytes from %s to %s", size, mem_kind_name(from), mem_kind_name(to));
    buffer_fill(&out, seed_of(test_rank));
    MPI_Sendrecv(out.data, (int)size, MPI_BYTE, next_rank(), 0, in.data, (int)size, MPI_BYTE,
                 previous_rank(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(&in, seed_of(previous_rank()), size);
    buffer_free(&in);
    buffer_free(&out);
}

static void messages_arrive(void)
{
    for (int i = 0; i < LENGTH(SIZES); i++)
        pass_on(MEM_DEVICE, MEM_DEVICE, SIZES[i]);
    pass_on(MEM_POOL, MEM_DEVICE, 3 * MIB);
    pass_on(MEM_DEVICE, MEM_HOST, 600 * KIB);
    pass_on(MEM_HOST, MEM_DEVICE, 600 * KIB);
}

/* From its third use an allocation is mapped, and the barrier closes that once it is freed. */
static void reused_buffer_is_mapped_and_let_go(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 3 * MIB);
    for (int use = 0; use < 4; use++) {
        if (test_rank == 0) {
            buffer_fill(&buffer, seed_of(use));
            MPI_Send(buffer.data, (int)buffer.size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        } else if (test_rank == 1) {
            MPI_Recv(buffer.data, (int)buffer.size, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
            EXPECT_PATTERN(&buffer, seed_of(use), buffer.size);
        }
    }
    buffer_free(&buffer);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void send_ends_while_the_receiver_is_blocked(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 3 * MIB);
    MPI_Request request = MPI_REQUEST_NULL;
    if (test_rank == 0) {
        buffer_fill(&buffer, seed_of(0));
        MPI_Send(buffer.data, (int)buffer.size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else if (test_rank == 1) {
        MPI_Irecv(buffer.data, (int)buffer.size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (test_rank == 1)
        EXPECT_PATTERN(&buffer, seed_of(0), buffer.size);
    buffer_free(&buffer);
}

static void probed_and_persistent_messages_arrive(void)
{
    struct buffer out = buffer_new(MEM_DEVICE, 600 * KIB);
    struct buffer in = buffer_new(MEM_DEVICE, out.size);
    MPI_Request request;
    MPI_Status status;
    buffer_fill(&out, seed_of(test_rank));
    MPI_Send_init(out.data, (int)out.size, MPI_BYTE, next_rank(), 4, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    MPI_Probe(previous_rank(), MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    EXPECT_STATUS(&status, previous_rank(), 4, out.size);
    MPI_Recv(in.data, (int)in.size, MPI_BYTE, previous_rank(), 4, MPI_COMM_WORLD, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    EXPECT_PATTERN(&in, seed_of(previous_rank()), in.size);
    buffer_free(&in);
    buffer_free(&out);
}

/* Element i is first + step * i. */
static struct buffer series(enum mem_kind kind, int count, int first, int step)
{
    struct buffer values = buffer_new(MEM_HOST, count * sizeof(int));
    for (int i = 0; i < count; i++)
        ((int *)values.data)[i] = first + step * i;
    struct buffer buffer = buffer_from(kind, values.data, values.size);
    buffer_free(&values);
    return buffer;
}

static void expect_series(struct buffer *buffer, int first, int step)
{
    struct buffer expected = series(MEM_HOST, (int)(buffer->size / sizeof(int)), first, step);
    EXPECT_CONTENTS(buffer, expected.data);
    buffer_free(&expected);
    buffer_free(buffer);
}

static void strided_message_arrives(void)
{
    enum {
        COUNT = 60000 /* too many rows for a 2D copy, so every rank wants a kernel */
    };
    struct buffer out = series(MEM_DEVICE, 3 * COUNT, test_rank, 1);
    struct buffer in = buffer_new(MEM_DEVICE, COUNT * sizeof(int));
    MPI_Datatype every_third;
    MPI_Type_vector(COUNT, 1, 3, MPI_INT, &every_third);
    MPI_Type_commit(&every_third);
    MPI_Sendrecv(out.data, 1, every_third, next_rank(), 0, in.data, COUNT, MPI_INT, previous_rank(),
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&every_third);
    expect_series(&in, previous_rank(), 3);
    buffer_free(&out);
}

static void collectives_are_right(void)
{
    for (int count = 2; count <= 1 << 19; count <<= 9) {
        struct buffer sum = series(MEM_DEVICE, count, test_rank, 1);
        struct buffer copy = series(MEM_DEVICE, count, test_rank, 2);
        struct buffer later = series(MEM_DEVICE, count, test_rank, 3);
        MPI_Request request;
        test_context("%d elements", count);
        MPI_Allreduce(MPI_IN_PLACE, sum.data, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        expect_series(&sum, test_ranks * (test_ranks - 1) / 2, test_ranks);
        MPI_Bcast(copy.data, count, MPI_INT, 1, MPI_COMM_WORLD);
        expect_series(&copy, 1, 2);
        MPI_Iallreduce(MPI_IN_PLACE, later.data, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect_series(&later, test_ranks - 1, 3);
    }
}

static void alltoall_is_right(void)
{
    enum {
        BLOCK = 1 << 15
    };
    struct buffer out = series(MEM_DEVICE, test_ranks * BLOCK, test_rank * BLOCK, 1);
    struct buffer in = buffer_new(MEM_DEVICE, out.size);
    MPI_Alltoall(out.data, BLOCK, MPI_INT, in.data, BLOCK, MPI_INT, MPI_COMM_WORLD);
    expect_series(&in, test_rank * BLOCK, 1);
    buffer_free(&out);
}

/* The data is the same at the call and at MPI_Start, so this holds even on MPICH 4.0. */
static void persistent_gather_is_right(void)
{
#if MPI_VERSION >= 4
    struct buffer own = series(MEM_DEVICE, 4, 77 + 4 * test_rank, 1);
    struct buffer all = series(MEM_DEVICE, 4 * test_ranks, 0, 0);
    MPI_Request request;
    MPI_Gather_init(own.data, 4, MPI_INT, all.data, 4, MPI_INT, 1, MPI_COMM_WORLD, MPI_INFO_NULL,
                    &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    expect_series(&all, test_rank == 1 ? 77 : 0, test_rank == 1);
    buffer_free(&own);
#else
    test_skip("no persistent collectives");
#endif
}

static void window_is_updated(void)
{
    enum {
        COUNT = 5000
    };
    struct buffer target = series(MEM_DEVICE, COUNT, 0, 0);
    struct buffer origin = series(MEM_DEVICE, COUNT, test_rank, 1);
    MPI_Win window;
    MPI_Win_create(target.data, (MPI_Aint)target.size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(origin.data, COUNT, MPI_INT, next_rank(), 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(origin.data, COUNT, MPI_INT, next_rank(), 0, COUNT, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(origin.data, COUNT, MPI_INT, next_rank(), 0, COUNT, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    expect_series(&target, 2 * previous_rank(), 2);
    expect_series(&origin, 2 * test_rank, 2);
}

/* Peers cannot map pool memory, so the window has a shadow, and a kernel merges so many runs. */
static void locked_shadow_window_is_updated(void)
{
    enum {
        COUNT = 500
    };
    struct buffer target = series(MEM_POOL, 2 * COUNT, 0, 1);
    struct buffer evens = series(MEM_DEVICE, COUNT, -1, -2);
    struct buffer odds = series(MEM_DEVICE, COUNT, -2, -2);
    struct buffer old = buffer_new(MEM_DEVICE, evens.size);
    MPI_Datatype alternate;
    MPI_Request request;
    MPI_Win window;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Win_create(target.data, (MPI_Aint)target.size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &window);
    for (int first = 0; first < 2; first++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank(), 0, window);
        MPI_Rget(old.data, COUNT, MPI_INT, next_rank(), first, 1, alternate, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Put(first ? odds.data : evens.data, COUNT, MPI_INT, next_rank(), first, 1, alternate,
                window);
        MPI_Win_unlock(next_rank(), window);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Win_free(&window);
    MPI_Type_free(&alternate);
    expect_series(&old, 1, 2);
    expect_series(&target, -1, -1);
    buffer_free(&odds);
    buffer_free(&evens);
}

static void file_reads_back(void)
{
    enum {
        COUNT = 5000
    };
    struct buffer out = series(MEM_DEVICE, COUNT, test_rank, 1);
    struct buffer in = buffer_new(MEM_DEVICE, out.size);
    struct buffer later = buffer_new(MEM_DEVICE, out.size);
    char name[32];
    MPI_Request request;
    MPI_File file;
    (void)snprintf(name, sizeof name, "data.%d", (int)getpid());
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 0, out.data, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, in.data, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iread_at(file, 0, later.data, COUNT, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    expect_series(&in, test_rank, 1);
    expect_series(&later, test_rank, 1);
    buffer_free(&out);
}

/* Run after the others: some rank counted the fallback that TEST_FALLBACK names. */
static void fallback_is_reported(void)
{
    unsigned long long count = test_counter(getenv("TEST_FALLBACK"));
    MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(count > 0);
}

static void rank_dies_during_a_transfer(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 3 * MIB);
    MPI_Request request;
    if (test_rank == 0) {
        MPI_Isend(buffer.data, (int)buffer.size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
        (void)raise(SIGKILL);
    }
    MPI_Recv(buffer.data, (int)buffer.size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

TEST_MAIN(TEST_CASE(messages_arrive), TEST_CASE(reused_buffer_is_mapped_and_let_go),
          TEST_CASE(send_ends_while_the_receiver_is_blocked),
          TEST_CASE(probed_and_persistent_messages_arrive), TEST_CASE(strided_message_arrives),
          TEST_CASE(collectives_are_right), TEST_CASE(alltoall_is_right),
          TEST_CASE(persistent_gather_is_right), TEST_CASE(window_is_updated),
          TEST_CASE(locked_shadow_window_is_updated), TEST_CASE(file_reads_back),
          TEST_CASE_BY_NAME(fallback_is_reported), TEST_CASE_BY_NAME(rank_dies_during_a_transfer))
