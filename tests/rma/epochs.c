/* What each kind of synchronisation promises about a window in device memory. */
#include <string.h>
#include <unistd.h>

#include "../sim/fixture.h"
#include "fixture.h"

static void put_pattern(MPI_Win win, int target, uint64_t seed, int bytes)
{
    struct buffer out = buffer_new(MEM_DEVICE, bytes);
    buffer_fill(&out, seed);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    MPI_Put(out.data, bytes, MPI_BYTE, target, 0, bytes, MPI_BYTE, win);
    MPI_Win_unlock(target, win);
    buffer_free(&out);
}

static void tell(int rank)
{
    MPI_Send(NULL, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
}

static void hear(int rank)
{
    MPI_Recv(NULL, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

ROUTED_CASE(put_waits_for_the_post)
{
    struct exposed exposed = exposed_new(kind, NULL, 64, 1);
    struct buffer out = buffer_new(MEM_DEVICE, 64);
    MPI_Group other = group_of(1 - test_rank % 2);
    buffer_fill(&out, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank == 0) {
        MPI_Win_start(other, 0, exposed.win);
        MPI_Put(out.data, 64, MPI_BYTE, 1, 0, 64, MPI_BYTE, exposed.win);
        MPI_Win_complete(exposed.win);
    } else if (test_rank == 1) {
        test_sleep(0.1);
        EXPECT_BLANK(&exposed.memory);
        MPI_Win_post(other, 0, exposed.win);
        for (int done = 0; !done;)
            MPI_Win_test(exposed.win, &done);
        EXPECT_PATTERN(&exposed.memory, 1, 64);
    }
    MPI_Group_free(&other);
    buffer_free(&out);
    exposed_free(&exposed);
}

ROUTED_CASE(put_waits_for_the_opening_fence)
{
    struct exposed exposed = exposed_new(kind, NULL, 64, 1);
    char out[64];
    pattern_write(out, 2, 0, sizeof out);
    if (test_rank == 1) {
        test_sleep(0.1);
        EXPECT_BLANK(&exposed.memory);
    }
    epoch_open(EPOCH_FENCE, exposed.win);
    MPI_Put(out, 64, MPI_BYTE, next_rank(), 0, 64, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_FENCE, exposed.win);
    EXPECT_PATTERN(&exposed.memory, 2, 64);
    exposed_free(&exposed);
}

ROUTED_CASE(own_lock_keeps_others_out_and_shows_their_updates)
{
    struct exposed exposed = exposed_new(kind, NULL, 64, 1);
    if (test_rank == 0) {
        hear(1);
        put_pattern(exposed.win, 1, 4, 64);
        tell(1);
    } else if (test_rank == 1) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, exposed.win);
        tell(0);
        test_sleep(0.1);
        MPI_Win_sync(exposed.win);
        EXPECT_BLANK(&exposed.memory);
        buffer_fill(&exposed.memory, 9);
        MPI_Win_unlock(1, exposed.win);
        hear(0);
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, exposed.win);
        EXPECT_PATTERN(&exposed.memory, 4, 64);
        MPI_Win_unlock(1, exposed.win);
    }
    exposed_free(&exposed);
}

ROUTED_CASE(exclusive_locks_guard_a_read_and_a_write)
{
    enum {
        TURNS = 30
    };
    struct exposed exposed = exposed_new(kind, &(int){0}, sizeof(int), sizeof(int));
    for (int turn = 0; turn < TURNS; turn++) {
        int count;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, exposed.win);
        MPI_Get(&count, 1, MPI_INT, 0, 0, 1, MPI_INT, exposed.win);
        MPI_Win_flush(0, exposed.win);
        count++;
        test_sleep(0.0002);
        MPI_Put(&count, 1, MPI_INT, 0, 0, 1, MPI_INT, exposed.win);
        MPI_Win_unlock(0, exposed.win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_CONTENTS(&exposed.memory, &(int){test_rank == 0 ? TURNS * test_ranks : 0});
    exposed_free(&exposed);
}

ROUTED_CASE(win_sync_shows_a_flag_and_exposes_a_reply)
{
    struct exposed exposed = exposed_new(kind, (char[]){0, 0}, 2, 1);
    char seen = 0;
    epoch_open(EPOCH_LOCK_ALL, exposed.win);
    if (test_rank == 0) {
        MPI_Put(&(char){1}, 1, MPI_BYTE, 1, 0, 1, MPI_BYTE, exposed.win);
        MPI_Win_flush(1, exposed.win);
        hear(1);
        MPI_Get(&seen, 1, MPI_BYTE, 1, 1, 1, MPI_BYTE, exposed.win);
        MPI_Win_flush(1, exposed.win);
        EXPECT_EQ(seen, 2);
    } else if (test_rank == 1) {
        for (int found; !seen; buffer_read(&exposed.memory, 0, &seen, 1)) {
            MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
            MPI_Win_sync(exposed.win);
        }
        buffer_write(&exposed.memory, 1, &(char){2}, 1);
        MPI_Win_sync(exposed.win);
        tell(0);
    }
    epoch_close(EPOCH_LOCK_ALL, exposed.win);
    exposed_free(&exposed);
}

/* The rank stores to the odd bytes while another rank updates the even ones. */
ROUTED_CASE(local_stores_and_remote_updates_both_survive)
{
    enum {
        HALF = 3001
    };
    char local[2 * HALF];
    char remote[HALF];
    memset(local, 0, sizeof local);
    memset(remote, 'r', sizeof remote);
    struct exposed exposed = exposed_new(kind, local, sizeof local, 1);
    MPI_Datatype even = strided(HALF, 2, MPI_BYTE);
    for (int i = 1; i < 2 * HALF; i += 2)
        local[i] = 'l';
    epoch_open(EPOCH_LOCK, exposed.win);
    buffer_write(&exposed.memory, 0, local, sizeof local);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, previous_rank(), 0, NULL, 0, MPI_BYTE, next_rank(), 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Put(remote, HALF, MPI_BYTE, next_rank(), 0, 1, even, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    for (int i = 0; i < 2 * HALF; i += 2)
        local[i] = 'r';
    EXPECT_CONTENTS(&exposed.memory, local);

    char fetched[2 * HALF];
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Get(fetched, 2 * HALF, MPI_BYTE, next_rank(), 0, 2 * HALF, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT(memcmp(fetched, local, sizeof local) == 0);
    MPI_Type_free(&even);
    exposed_free(&exposed);
}

/* A store made while the rank waits for an epoch to end is not overwritten by the merge. */
static void merge_writes_only_the_updated_bytes(void)
{
    enum {
        HALF = 500
    };
    char expected[2 * HALF];
    char remote[HALF];
    memset(expected, 0, sizeof expected);
    memset(remote, 'r', sizeof remote);
    struct exposed exposed = exposed_new(MEM_POOL, expected, sizeof expected, 1);
    MPI_Datatype even = strided(HALF, 2, MPI_BYTE);
    for (int i = 0; i < 2 * HALF; i++)
        expected[i] = i % 2 ? 'l' : 'r';
    epoch_open(EPOCH_START, exposed.win);
    for (int i = 1; i < 2 * HALF; i += 2)
        buffer_write(&exposed.memory, i, "l", 1);
    MPI_Put(remote, HALF, MPI_BYTE, next_rank(), 0, 1, even, exposed.win);
    epoch_close(EPOCH_START, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, expected);
    MPI_Type_free(&even);
    exposed_free(&exposed);
}

ROUTED_CASE(default_stream_work_comes_first_at_both_ends)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(kind, NULL, 2, 1);
    struct buffer own = buffer_new(MEM_DEVICE, 2);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        char exposed_value = (char)(10 + epoch);
        char sent_value = (char)(20 + epoch);
        if (test_rank == 1)
            stream_delay(0, 0.03);
        CUDA_OK(cudaMemsetAsync(exposed.memory.data, exposed_value, 2, 0));
        epoch_open(epoch, exposed.win);
        MPI_Get(own.data, 1, MPI_BYTE, next_rank(), 0, 1, MPI_BYTE, exposed.win);
        stream_delay(0, 0.01);
        CUDA_OK(cudaMemsetAsync(buffer_at(&own, 1), sent_value, 1, 0));
        MPI_Put(buffer_at(&own, 1), 1, MPI_BYTE, next_rank(), 1, 1, MPI_BYTE, exposed.win);
        epoch_close(epoch, exposed.win);
        EXPECT_CONTENTS(&own, ((char[]){exposed_value, sent_value}));
        EXPECT_CONTENTS(&exposed.memory, ((char[]){exposed_value, sent_value}));
    }
    buffer_free(&own);
    exposed_free(&exposed);
}

/* The kernel is loaded beforehand, since loading waits for every stream, and it runs on a stream
 * that waits for no other. */
ROUTED_CASE(kernel_reads_a_put_after_unlock_and_barrier)
{
    enum {
        INTS = 1 << 18
    };
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(kind, NULL, INTS * sizeof(int), 1);
    struct buffer seen = buffer_new(MEM_DEVICE, sizeof(int));
    CUfunction gather = load_gather();
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    for (int ints = 1; ints <= INTS; ints *= 512) {
        size_t last = (ints - 1) * sizeof(int);
        MPI_Barrier(MPI_COMM_WORLD);
        put_pattern(exposed.win, next_rank(), ints, ints * (int)sizeof(int));
        MPI_Barrier(MPI_COMM_WORLD);
        CUDA_OK(launch_gather(gather, (CUdeviceptr)seen.data,
                              (CUdeviceptr)buffer_at(&exposed.memory, last), stream));
        CUDA_OK(cuStreamSynchronize(stream));
        int expected;
        pattern_write(&expected, ints, last, sizeof expected);
        EXPECT_CONTENTS(&seen, &expected);
    }
    CUDA_OK(cuStreamDestroy(stream));
    buffer_free(&seen);
    exposed_free(&exposed);
}

/* The target makes no MPI call until the origin has finished, and says so through a file. */
static void direct_target_need_not_call_mpi(void)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(MEM_DEVICE, NULL, 64, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    if (test_rank == 0) {
        put_pattern(exposed.win, 1, 6, 64);
        EXPECT_EQ(symlink("finished", "origin"), 0);
    } else if (test_rank == 1) {
        int naps = 0;
        while (unlink("origin") != 0 && EXPECT(naps++ < 3000))
            test_sleep(0.01);
        EXPECT_PATTERN(&exposed.memory, 6, 64);
    }
    exposed_free(&exposed);
}

/* The lock's holder needs a large message of the rank that waits for the lock. */
static void send_while_waiting_for_a_lock(enum mem_kind kind, enum mem_kind message_kind)
{
    struct exposed exposed = exposed_new(kind, NULL, 64, 1);
    struct buffer message = buffer_new(message_kind, 3 * MIB);
    if (test_rank == 0) {
        MPI_Request request;
        buffer_fill(&message, 8);
        hear(1);
        MPI_Isend(message.data, 3 * MIB, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
        put_pattern(exposed.win, 1, 1, 64);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (test_rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, exposed.win);
        tell(0);
        MPI_Recv(message.data, 3 * MIB, MPI_BYTE, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_unlock(1, exposed.win);
        EXPECT_PATTERN(&message, 8, 3 * MIB);
    }
    buffer_free(&message);
    exposed_free(&exposed);
}

ROUTED_CASE(waiting_for_a_lock_advances_pending_sends)
{
    send_while_waiting_for_a_lock(kind, MEM_HOST);
    send_while_waiting_for_a_lock(kind, MEM_POOL);
}

TEST_MAIN(TEST_CASE(put_waits_for_the_post), TEST_CASE(put_waits_for_the_opening_fence),
          TEST_CASE(own_lock_keeps_others_out_and_shows_their_updates),
          TEST_CASE(exclusive_locks_guard_a_read_and_a_write),
          TEST_CASE(win_sync_shows_a_flag_and_exposes_a_reply),
          TEST_CASE(local_stores_and_remote_updates_both_survive),
          TEST_CASE(merge_writes_only_the_updated_bytes),
          TEST_CASE(default_stream_work_comes_first_at_both_ends),
          TEST_CASE(kernel_reads_a_put_after_unlock_and_barrier),
          TEST_CASE(direct_target_need_not_call_mpi),
          TEST_CASE(waiting_for_a_lock_advances_pending_sends))
