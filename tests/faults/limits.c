/* Under the limits of a small machine, data still arrives and nothing raises a signal. */
#include <dirent.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "../support/harness.h"

enum {
    BURST = 300,
    BURST_BYTES = 64 << 10
};

static void exchange(const struct buffer *out, const struct buffer *in, int pieces)
{
    MPI_Request *requests = test_alloc(2 * (size_t)pieces * sizeof(MPI_Request));
    MPI_Status *statuses = test_alloc(2 * (size_t)pieces * sizeof *statuses);
    size_t piece = out->size / (size_t)pieces;
    int peer = 1 - test_rank;
    buffer_fill(out, (uint64_t)test_rank);
    buffer_clear(in);
    for (int i = 0; i < pieces; i++)
        MPI_Isend(buffer_at(out, i * piece), (int)piece, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests[i]);
    MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < pieces; i++)
        MPI_Irecv(buffer_at(in, i * piece), (int)piece, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &requests[pieces + i]);
    MPI_Waitall(2 * pieces, requests, statuses);
    EXPECT_PATTERN(in, (uint64_t)peer, in->size);
    free(statuses);
    free(requests);
}

static void burst(int pieces, size_t bytes)
{
    struct buffer out = buffer_new(MEM_DEVICE, pieces * bytes);
    struct buffer in = buffer_new(MEM_DEVICE, out.size);
    exchange(&out, &in, pieces);
    buffer_free(&in);
    buffer_free(&out);
}

/* Needs TEST_FILE_LIMIT, far below the size that the shared file would like. */
static void shared_file_fits_the_limit_on_file_size(void)
{
    burst(4, BURST_BYTES);
    EXPECT_EQ(test_counter("bytes.ring"), 8 * (size_t)BURST_BYTES);
    burst(BURST, BURST_BYTES);
}

/* Each rank sends more than its ring holds, so that every slab of it is used. */
static void seven_peers_rings_are_all_pinned(void)
{
    enum {
        RANKS = 8,
        MESSAGES = 5 * RANKS
    };
    MPI_Request requests[MESSAGES];
    MPI_Status statuses[MESSAGES];
    struct buffer out = buffer_new(MEM_DEVICE, MIB);
    struct buffer in = buffer_new(MEM_DEVICE, MIB);
    buffer_fill(&out, (uint64_t)test_rank);
    for (int i = 0; i < MESSAGES; i++)
        MPI_Isend(out.data, MIB, MPI_BYTE, (test_rank + i) % RANKS, 0, MPI_COMM_WORLD,
                  &requests[i]);
    for (int i = 0; i < MESSAGES; i++) {
        int source = (test_rank + MESSAGES - i) % RANKS;
        MPI_Recv(in.data, MIB, MPI_BYTE, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (i < RANKS)
            EXPECT_PATTERN(&in, (uint64_t)source, MIB);
    }
    MPI_Waitall(MESSAGES, requests, statuses);
    EXPECT(test_counter("peak.pinned") > 64 * MIB);
    EXPECT_EQ(test_counter("fallbacks.pinned_limit"), 0);
    buffer_free(&in);
    buffer_free(&out);
}

static int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

struct objects {
    MPI_Comm comms[12];
    MPI_Win windows[12];
};

static int descriptors_added_by_objects(const struct buffer *buffer)
{
    struct objects made;
    int before = open_descriptors();
    for (int i = 0; i < LENGTH(made.comms); i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &made.comms[i]);
        MPI_Bcast(buffer->data, (int)buffer->size, MPI_BYTE, 0, made.comms[i]);
        MPI_Win_create(buffer->data, 64, 1, MPI_INFO_NULL, made.comms[i], &made.windows[i]);
    }
    int added = open_descriptors() - before;
    for (int i = 0; i < LENGTH(made.comms); i++) {
        MPI_Win_free(&made.windows[i]);
        MPI_Comm_free(&made.comms[i]);
    }
    return added;
}

/* The first round lets the driver and the host MPI open what they keep. */
static void objects_hold_no_descriptors(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, MIB);
    descriptors_added_by_objects(&buffer);
    EXPECT_EQ(descriptors_added_by_objects(&buffer), 0);
    buffer_free(&buffer);
}

static size_t used_of(const char *folder)
{
    struct statvfs facts = {0};
    MPI_Allreduce(MPI_IN_PLACE, &(int){0}, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(folder && statvfs(folder, &facts) == 0);
    return (facts.f_blocks - facts.f_bfree) * facts.f_frsize;
}

/* Needs TEST_SHM to name a tmpfs of 48 MiB. */
static void small_dev_shm_is_shared_and_given_back(void)
{
    const char *folder = getenv("TEST_SHM");
    for (int round = 0; round < 2; round++) {
        test_context("round %d", round);
        burst(BURST, BURST_BYTES);
        EXPECT(used_of(folder) <= 17 * MIB);
        EXPECT(test_counter("bytes.ring") > 0);
        for (int call = 0; call < 100; call++) {
            int crowded = used_of(folder) > 4 * MIB;
            MPI_Allreduce(MPI_IN_PLACE, &crowded, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
            if (!crowded)
                break;
            test_sleep(0.03);
        }
        EXPECT(used_of(folder) <= 4 * MIB);
    }
}

/* The limit is lifted after start-up, since the simulated GPU's memory is a file too. */
/* Needs chunks of 16 KiB. It is erroneous, but Open MPI delivers the bytes. With no room for more
 * communicators' votes, the ranks of a node are like those of a node with over 64. */
static void host_broadcast_without_a_vote_is_left_to_the_host(void)
{
    static MPI_Comm comms[3000];
    int count = 0, is_full = false;
    while (!is_full && EXPECT(count < LENGTH(comms))) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[count++]);
        is_full = test_counter("fallbacks.shared_memory") > 0;
        MPI_Bcast(&is_full, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    struct buffer buffer = buffer_new(MEM_HOST, test_rank ? 90 * KIB : 500);
    if (test_rank == 0)
        buffer_fill(&buffer, 3);
    MPI_Bcast(buffer.data, (int)buffer.size, MPI_BYTE, 0, comms[count - 1]);
    EXPECT_PATTERN(&buffer, 3, 500);
    buffer_free(&buffer);
    while (count)
        MPI_Comm_free(&comms[--count]);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        TEST_CASE(objects_hold_no_descriptors),
        TEST_CASE_BY_NAME(shared_file_fits_the_limit_on_file_size),
        TEST_CASE_BY_NAME(host_broadcast_without_a_vote_is_left_to_the_host),
        TEST_CASE_BY_NAME(seven_peers_rings_are_all_pinned),
        TEST_CASE_BY_NAME(small_dev_shm_is_shared_and_given_back)};
    const char *mebibytes = getenv("TEST_FILE_LIMIT");
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    if (mebibytes)
        setrlimit(RLIMIT_FSIZE,
                  &(struct rlimit){strtoul(mebibytes, NULL, 10) * MIB, usual.rlim_max});
    MPI_Init(&argc, &argv);
    setrlimit(RLIMIT_FSIZE, &usual);
    return test_main(argc, argv, MPI_THREAD_SINGLE, cases, LENGTH(cases));
}
