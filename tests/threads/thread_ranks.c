/* MPICH's thread communicators, whose ranks are threads. They work at any thread level. */
#include <pthread.h>
#include <stdlib.h>

#include "../support/harness.h"

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40200000

static MPI_Comm threads;
static void (*body)(MPI_Comm comm, int rank, int ranks, size_t bytes);

static void run_body(MPI_Comm comm)
{
    static const size_t sizes[] = {40, 352, 8 * KIB, 1200000};
    int rank, ranks;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    for (int index = 0; index < LENGTH(sizes); index++) {
        test_context("thread rank %d, %zu bytes", rank, sizes[index]);
        body(comm, rank, ranks, sizes[index]);
    }
}

static void *be_a_rank(void *unused)
{
    MPI_Comm duplicate;
    MPIX_Threadcomm_start(threads);
    run_body(threads);
    MPI_Comm_dup(threads, &duplicate);
    run_body(duplicate);
    MPI_Comm_free(&duplicate);
    MPIX_Threadcomm_finish(threads);
    return unused;
}

static void run_on_two_threads(void (*each)(MPI_Comm, int, int, size_t))
{
    pthread_t other;
    body = each;
    MPIX_Threadcomm_init(MPI_COMM_WORLD, 2, &threads);
    pthread_create(&other, NULL, be_a_rank, NULL);
    be_a_rank(NULL);
    pthread_join(other, NULL);
    MPIX_Threadcomm_free(&threads);
}

/* Rank 3 has host memory. The nonblocking sends start while the GPU is busy. */
static void pass_messages(MPI_Comm comm, int rank, int ranks, size_t bytes)
{
    enum mem_kind kind = rank == 3 ? MEM_HOST : MEM_DEVICE;
    struct buffer out = buffer_new(kind, bytes), in = buffer_new(kind, bytes);
    for (int distance = 1; distance < ranks; distance++) {
        int peer = rank ^ distance;
        MPI_Request requests[2];
        MPI_Status statuses[2];
        buffer_fill(&out, rank);
        stream_delay(NULL, 0.005);
        MPI_Irecv(in.data, (int)bytes, MPI_BYTE, peer, 1, comm, &requests[0]);
        MPI_Isend(out.data, (int)bytes, MPI_BYTE, peer, 1, comm, &requests[1]);
        MPI_Waitall(2, requests, statuses);
        EXPECT_PATTERN(&in, peer, bytes);
        buffer_fill(&out, 10 + rank);
        if (rank < peer)
            MPI_Send(out.data, (int)bytes, MPI_BYTE, peer, 2, comm);
        MPI_Recv(in.data, (int)bytes, MPI_BYTE, peer, 2, comm, MPI_STATUS_IGNORE);
        if (rank > peer)
            MPI_Send(out.data, (int)bytes, MPI_BYTE, peer, 2, comm);
        EXPECT_PATTERN(&in, 10 + peer, bytes);
    }
    buffer_free(&out);
    buffer_free(&in);
}

static void broadcast_and_reduce(MPI_Comm comm, int rank, int ranks, size_t bytes)
{
    int count = (int)(bytes / sizeof(int));
    int *own = test_alloc(bytes), *sum = test_alloc(bytes);
    for (int index = 0; index < count; index++) {
        own[index] = (rank + 1) * index;
        sum[index] = ranks * (ranks + 1) / 2 * index;
    }
    struct buffer in = buffer_from(MEM_DEVICE, own, bytes), data = buffer_new(MEM_DEVICE, bytes);
    /* MPICH 5.0.2 checks a root against the number of processes. */
    for (int root = 0; root < test_ranks; root++) {
        if (rank == root)
            buffer_fill(&data, root);
        MPI_Bcast(data.data, count, MPI_INT, root, comm);
        EXPECT_PATTERN(&data, root, bytes);
        MPI_Reduce(in.data, data.data, count, MPI_INT, MPI_SUM, root, comm);
        if (rank == root)
            EXPECT_CONTENTS(&data, sum);
    }
    MPI_Allreduce(MPI_IN_PLACE, in.data, count, MPI_INT, MPI_SUM, comm);
    EXPECT_CONTENTS(&in, sum);
    buffer_free(&in);
    buffer_free(&data);
    free(own);
    free(sum);
}

static void threads_exchange_device_memory(void)
{
    run_on_two_threads(pass_messages);
}

static void collectives_know_each_threads_rank(void)
{
    run_on_two_threads(broadcast_and_reduce);
}

TEST_MAIN(TEST_CASE(threads_exchange_device_memory), TEST_CASE(collectives_know_each_threads_rank))

#else

static void host_has_thread_communicators(void)
{
    test_skip("the host MPI has no thread communicators, which came with MPICH 4.2");
}

TEST_MAIN(TEST_CASE(host_has_thread_communicators))

#endif
