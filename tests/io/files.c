/* MPI-IO from and into device memory. Files are made and checked with POSIX calls. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../support/harness.h"

#define NAME "file.dat"
#define LARGE (17 * MIB + 24) /* past the size at which transfers go in chunks */

enum {
    SEED = 5
};

static MPI_File open_file(MPI_Comm comm)
{
    MPI_File file = MPI_FILE_NULL;
    EXPECT_EQ(MPI_File_open(comm, NAME, MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_SUCCESS);
    return file;
}

/* Leaves the file holding `bytes` of the pattern. */
static void make_file(size_t bytes)
{
    char *contents = test_alloc(bytes + 1);
    pattern_write(contents, SEED, 0, bytes);
    int file = open(NAME, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    EXPECT_EQ(write(file, contents, bytes), bytes);
    close(file);
    free(contents);
}

static void expect_file(const void *expected, size_t bytes)
{
    char *contents = test_alloc(bytes + 1);
    int file = open(NAME, O_RDONLY);
    EXPECT_EQ(read(file, contents, bytes + 1), bytes);
    EXPECT(memcmp(contents, expected, bytes) == 0);
    close(file);
    free(contents);
}

static void expect_count(const MPI_Status *status, MPI_Datatype type, size_t expected)
{
    int count = -1;
    MPI_Get_count(status, type, &count);
    EXPECT_EQ(count, expected);
}

enum way {
    WAY_PLAIN,
    WAY_AT,
    WAY_ALL,
    WAY_AT_ALL,
    WAY_NONBLOCKING,
    WAY_NONBLOCKING_AT,
    WAY_NONBLOCKING_ALL,
    WAY_NONBLOCKING_AT_ALL,
    WAY_SPLIT_ALL,
    WAY_SPLIT_AT_ALL,
    /* These use the shared file pointer. */
    WAY_ORDERED,
    WAY_SPLIT_ORDERED,
    WAY_SHARED,
    WAY_NONBLOCKING_SHARED,
    WAYS
};

/* Defines read_by and write_by, which access `count` bytes at `offset` in any of the ways. */
#define DEFINE_ACCESS(verb)                                                                        \
    static int verb##_by(enum way way, MPI_File file, MPI_Offset offset, void *data, int count,    \
                         MPI_Status *status)                                                       \
    {                                                                                              \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        MPI_File_seek(file, offset, MPI_SEEK_SET);                                                 \
        switch (way) {                                                                             \
        case WAY_PLAIN:                                                                            \
            return MPI_File_##verb(file, data, count, MPI_BYTE, status);                           \
        case WAY_AT:                                                                               \
            return MPI_File_##verb##_at(file, offset, data, count, MPI_BYTE, status);              \
        case WAY_ALL:                                                                              \
            return MPI_File_##verb##_all(file, data, count, MPI_BYTE, status);                     \
        case WAY_AT_ALL:                                                                           \
            return MPI_File_##verb##_at_all(file, offset, data, count, MPI_BYTE, status);          \
        case WAY_ORDERED:                                                                          \
            return MPI_File_##verb##_ordered(file, data, count, MPI_BYTE, status);                 \
        case WAY_SHARED:                                                                           \
            return MPI_File_##verb##_shared(file, data, count, MPI_BYTE, status);                  \
        case WAY_SPLIT_ALL:                                                                        \
            MPI_File_##verb##_all_begin(file, data, count, MPI_BYTE);                              \
            return MPI_File_##verb##_all_end(file, data, status);                                  \
        case WAY_SPLIT_AT_ALL:                                                                     \
            MPI_File_##verb##_at_all_begin(file, offset, data, count, MPI_BYTE);                   \
            return MPI_File_##verb##_at_all_end(file, data, status);                               \
        case WAY_SPLIT_ORDERED:                                                                    \
            MPI_File_##verb##_ordered_begin(file, data, count, MPI_BYTE);                          \
            return MPI_File_##verb##_ordered_end(file, data, status);                              \
        case WAY_NONBLOCKING:                                                                      \
            MPI_File_i##verb(file, data, count, MPI_BYTE, &request);                               \
            break;                                                                                 \
        case WAY_NONBLOCKING_AT:                                                                   \
            MPI_File_i##verb##_at(file, offset, data, count, MPI_BYTE, &request);                  \
            break;                                                                                 \
        case WAY_NONBLOCKING_ALL:                                                                  \
            MPI_File_i##verb##_all(file, data, count, MPI_BYTE, &request);                         \
            break;                                                                                 \
        case WAY_NONBLOCKING_AT_ALL:                                                               \
            MPI_File_i##verb##_at_all(file, offset, data, count, MPI_BYTE, &request);              \
            break;                                                                                 \
        default:                                                                                   \
            MPI_File_i##verb##_shared(file, data, count, MPI_BYTE, &request);                      \
        }                                                                                          \
        return MPI_Wait(&request, status);                                                         \
    }

DEFINE_ACCESS(read)
DEFINE_ACCESS(write)

typedef int access_function(enum way, MPI_File, MPI_Offset, void *, int, MPI_Status *);

/* Each rank accesses its own block of the file. Unordered shared access goes a rank at a time. */
static void access_blocks(access_function *access, enum way way, const struct buffer *buffer)
{
    MPI_File file = open_file(MPI_COMM_WORLD);
    for (int turn = 0; turn < test_ranks; turn++) {
        if (turn == (way >= WAY_SHARED ? test_rank : 0))
            EXPECT_EQ(access(way, file, (MPI_Offset)(test_rank * buffer->size), buffer->data,
                             (int)buffer->size, MPI_STATUS_IGNORE),
                      MPI_SUCCESS);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_File_close(&file);
    MPI_Barrier(MPI_COMM_WORLD);
}

/* The last of several ranks uses host memory, so collectives mix the two kinds. */
static void every_call_writes_and_reads_back(void)
{
    size_t block = 70001;
    char *whole = test_alloc(block * test_ranks);
    enum mem_kind kind = test_rank > 0 && test_rank == test_ranks - 1 ? MEM_HOST : MEM_DEVICE;
    for (enum way way = 0; way < WAYS; way++) {
        test_context("way %d", way);
        if (test_rank == 0)
            make_file(0);
        MPI_Barrier(MPI_COMM_WORLD);
        pattern_write(whole, way, 0, block * test_ranks);
        struct buffer buffer = buffer_from(kind, whole + test_rank * block, block);
        access_blocks(write_by, way, &buffer);
        expect_file(whole, block * test_ranks);
        buffer_clear(&buffer);
        access_blocks(read_by, way, &buffer);
        EXPECT_CONTENTS(&buffer, whole + test_rank * block);
        buffer_free(&buffer);
    }
    free(whole);
}

/* Hosts differ in what they count, and in what they leave past the end of the file, so the same
 * call on host memory gives the expected values. */
static void compare_short_read(enum way way, size_t present, size_t asked)
{
    struct buffer buffers[] = {buffer_new(MEM_HOST, asked), buffer_new(MEM_DEVICE, asked)};
    int counts[2];
    MPI_Offset positions[2];
    for (int index = 0; index < 2; index++) {
        MPI_Status status = {0};
        MPI_File file = open_file(MPI_COMM_SELF);
        EXPECT_EQ(read_by(way, file, 0, buffers[index].data, (int)asked, &status), MPI_SUCCESS);
        MPI_Get_count(&status, MPI_BYTE, &counts[index]);
        MPI_File_get_position(file, &positions[index]);
        MPI_File_close(&file);
    }
    EXPECT_EQ(counts[1], counts[0]);
    EXPECT_EQ(positions[1], positions[0]);
    EXPECT_PATTERN(&buffers[1], SEED, present);
    buffer_free(&buffers[0]);
    buffer_free(&buffers[1]);
}

static void short_read_writes_only_what_was_read(void)
{
    static const enum way ways[] = {WAY_PLAIN, WAY_AT, WAY_AT_ALL, WAY_SPLIT_ALL, WAY_SHARED};
    make_file(1000);
    for (int index = 0; index < LENGTH(ways); index++) {
        /* Open MPI 4.1.4 and 5.0.11 never finish a split read that meets the end of the file. */
        if (ways[index] == WAY_SPLIT_ALL && test_mpi_is("Open MPI"))
            continue;
        test_context("way %d", ways[index]);
        compare_short_read(ways[index], 1000, 5000);
    }
    make_file(5 * MIB + 3);
    for (enum way way = WAY_PLAIN; way <= WAY_AT; way++) {
        test_context("large, way %d", way);
        compare_short_read(way, 5 * MIB + 3, LARGE);
    }
}

static void check_large_transfer(enum way write_way, enum way read_way)
{
    size_t bytes = 3 * LARGE;
    char *expected = test_alloc(100 + bytes);
    pattern_write(expected + 100, SEED, 0, bytes);
    struct buffer buffer = buffer_from(MEM_DEVICE, expected + 100, bytes);
    MPI_Status status;
    make_file(0);
    MPI_File file = open_file(MPI_COMM_SELF);
    EXPECT_EQ(write_by(write_way, file, 100, buffer.data, (int)bytes, &status), MPI_SUCCESS);
    expect_count(&status, MPI_BYTE, bytes);
    buffer_clear(&buffer);
    EXPECT_EQ(read_by(read_way, file, 100, buffer.data, (int)bytes, &status), MPI_SUCCESS);
    expect_count(&status, MPI_BYTE, bytes);
    EXPECT_PATTERN(&buffer, SEED, bytes);
    MPI_File_close(&file);
    expect_file(expected, 100 + bytes);
    if (!test_is_bare()) {
        EXPECT(test_counter("peak.pinned") < bytes / 2);
        EXPECT_EQ(test_counter("fallbacks.pinned_limit"), 0);
    }
    buffer_free(&buffer);
    free(expected);
}

static void large_transfer_needs_bounded_memory(void)
{
    check_large_transfer(WAY_AT, WAY_PLAIN);
}

static void nonblocking_transfer_past_the_pinned_limit_needs_bounded_memory(void)
{
    check_large_transfer(WAY_NONBLOCKING, WAY_NONBLOCKING_AT);
}

/* The default stream is held throughout both starts. Each must move the file pointer at once. */
static void nonblocking_start_waits_for_nothing(void)
{
    if (test_skip_if_bare())
        return;
    static const size_t sizes[] = {1000, LARGE};
    for (int index = 0; index < 2 * LENGTH(sizes); index++) {
        size_t size = sizes[index / 2];
        bool atomic = index % 2;
        test_context("%zu bytes, %s", size, atomic ? "atomic" : "not atomic");
        struct buffer out = buffer_new(MEM_DEVICE, size), in = buffer_new(MEM_DEVICE, 100);
        char *expected = memset(test_alloc(size + 100), 7, size + 100);
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Offset position;
        int done = 1;
        make_file(size + 100);
        pattern_write(expected + size, SEED, size, 100);
        MPI_File file = open_file(MPI_COMM_SELF);
        MPI_File_set_atomicity(file, atomic);
        struct hold *hold = stream_hold(0, 5);
        CUDA_OK(cudaMemsetAsync(out.data, 7, size, 0));
        MPI_File_iwrite(file, out.data, (int)size, MPI_BYTE, &requests[0]);
        MPI_File_iread(file, in.data, 100, MPI_BYTE, &requests[1]);
        MPI_File_get_position(file, &position);
        EXPECT_EQ(position, size + 100);
        MPI_Testall(2, requests, &done, statuses);
        EXPECT(!done);
        EXPECT(stream_release(hold));
        /* Hosts let a program close the file first. */
        MPI_File_close(&file);
        MPI_Waitall(2, requests, statuses);
        expect_count(&statuses[0], MPI_BYTE, size);
        expect_count(&statuses[1], MPI_BYTE, 100);
        EXPECT_CONTENTS(&in, expected + size);
        expect_file(expected, size + 100);
        buffer_free(&out);
        buffer_free(&in);
        free(expected);
    }
}

/* Rank 1 has host buffers. Each rank owns every so-manieth int of the file, so ROMIO exchanges. */
static void collective_starts_wait_for_nothing_and_keep_their_order(void)
{
    enum {
        INTS = 3000,
        BYTES = INTS * sizeof(int)
    };
    if (test_skip_if_bare())
        return;
    struct buffer out = buffer_new(test_rank == 1 ? MEM_HOST : MEM_DEVICE, BYTES);
    struct buffer in = buffer_new(test_rank == 1 ? MEM_HOST : MEM_DEVICE, 2 * (size_t)BYTES);
    int expected[2 * INTS], small[2] = {test_rank, test_rank};
    MPI_Datatype own;
    MPI_Request request;
    MPI_Status status;
    MPI_Offset position;
    if (test_rank == 0)
        make_file(0);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File file = open_file(MPI_COMM_WORLD);
    MPI_Type_create_resized(MPI_INT, 0, test_ranks * (MPI_Aint)sizeof(int), &own);
    MPI_Type_commit(&own);
    MPI_File_set_view(file, test_rank * (MPI_Offset)sizeof(int), MPI_INT, own, "native",
                      MPI_INFO_NULL);
    for (int round = 0; round < 2; round++) {
        struct hold *hold = stream_hold(0, 5);
        memset(expected + (size_t)round * INTS, 1 + round + 2 * test_rank, BYTES);
        if (test_rank == 1)
            memcpy(out.data, expected + (size_t)round * INTS, BYTES);
        else
            CUDA_OK(cudaMemsetAsync(out.data, 1 + round + 2 * test_rank, BYTES, 0));
        MPI_File_iwrite_all(file, out.data, INTS, MPI_INT, &request);
        MPI_File_get_position(file, &position);
        EXPECT_EQ(position, (round + 1) * INTS);
        EXPECT(stream_release(hold));
        /* Rank 1 cannot finish unless the others post theirs before they block. */
        if (round == 1)
            MPI_File_write_at_all(file, 2 * (MPI_Offset)INTS, small, 0, MPI_INT, &status);
        MPI_Wait(&request, &status);
        expect_count(&status, MPI_INT, INTS);
    }
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    struct hold *hold = stream_hold(0, 5);
    MPI_File_iread_at_all(file, 0, in.data, 2 * INTS, MPI_INT, &request);
    EXPECT(stream_release(hold));
    for (int done = 0; !done;)
        MPI_Testall(1, &request, &done, &status);
    EXPECT_CONTENTS(&in, expected);
    MPI_File_close(&file);
    MPI_Type_free(&own);
    buffer_free(&in);
    buffer_free(&out);
}

/* The second write is of host memory, and the third is empty. Both queue behind the first. */
static void collective_of_host_memory_does_not_wait_for_earlier_downloads(void)
{
    enum {
        BYTES = 5000
    };
    if (test_skip_if_bare())
        return;
    struct buffer first = buffer_new(test_rank == 1 ? MEM_HOST : MEM_DEVICE, BYTES);
    struct buffer second = buffer_new(MEM_HOST, BYTES), in = buffer_new(MEM_HOST, BYTES);
    MPI_Offset start = 2 * (MPI_Offset)BYTES * test_rank, position;
    MPI_Request requests[3];
    MPI_Status statuses[3];
    if (test_rank == 0)
        make_file(0);
    MPI_Barrier(MPI_COMM_WORLD);
    buffer_fill(&first, test_rank);
    buffer_fill(&second, 100 + test_rank);
    MPI_File file = open_file(MPI_COMM_WORLD);
    MPI_File_seek(file, start, MPI_SEEK_SET);
    struct hold *hold = stream_hold(0, 5);
    MPI_File_iwrite_all(file, first.data, BYTES, MPI_BYTE, &requests[0]);
    MPI_File_iwrite_all(file, second.data, BYTES, MPI_BYTE, &requests[1]);
    MPI_File_iwrite_at_all(file, 0, second.data, 0, MPI_BYTE, &requests[2]);
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, start + 2 * (MPI_Offset)BYTES);
    EXPECT(stream_release(hold));
    MPI_Waitall(3, requests, statuses);
    for (int index = 0; index < 3; index++)
        expect_count(&statuses[index], MPI_BYTE, index < 2 ? BYTES : 0);

    buffer_clear(&first);
    hold = stream_hold(0, 5);
    MPI_File_iread_at_all(file, start + BYTES, first.data, BYTES, MPI_BYTE, &requests[0]);
    MPI_File_iread_at_all(file, start, in.data, BYTES, MPI_BYTE, &requests[1]);
    EXPECT(stream_release(hold));
    MPI_Waitall(2, requests, statuses);
    expect_count(&statuses[1], MPI_BYTE, BYTES);
    EXPECT_PATTERN(&first, 100 + test_rank, BYTES);
    EXPECT_PATTERN(&in, test_rank, BYTES);
    MPI_File_close(&file);
    buffer_free(&first);
    buffer_free(&second);
    buffer_free(&in);
}

/* The program moves the file pointer on before the host MPI gets the collective. */
static void deferred_collective_keeps_its_place_in_the_file(void)
{
    if (test_skip_if_bare())
        return;
    char expected[300] = {0};
    pattern_write(expected + 100, SEED, 0, 200);
    struct buffer out = buffer_from(MEM_DEVICE, expected + 100, 200);
    MPI_Request request;
    MPI_Offset position;
    make_file(0);
    MPI_File file = open_file(MPI_COMM_SELF);
    MPI_File_seek(file, 100, MPI_SEEK_SET);
    struct hold *hold = stream_hold(0, 5);
    MPI_File_iwrite_all(file, out.data, 200, MPI_BYTE, &request);
    MPI_File_seek(file, 1000, MPI_SEEK_CUR);
    EXPECT(stream_release(hold));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, 1300);
    MPI_File_close(&file);
    expect_file(expected, sizeof expected);
    buffer_free(&out);
}

static void converting_start_waits_for_nothing(void)
{
    const int values[] = {0x01020304, 0x05060708};
    if (test_mpi_is("MPICH 5.0")) {
        test_skip("it garbles a nonblocking access in external32, of host memory too");
        return;
    }
    if (test_skip_if_bare())
        return;
    struct buffer out = buffer_from(MEM_DEVICE, values, sizeof values);
    struct buffer in = buffer_new(MEM_DEVICE, sizeof values);
    MPI_Request request;
    make_file(0);
    MPI_File file = open_file(MPI_COMM_SELF);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    for (int step = 0; step < 2; step++) {
        struct hold *hold = stream_hold(0, 5);
        if (step == 0)
            MPI_File_iwrite_at(file, 0, out.data, LENGTH(values), MPI_INT, &request);
        else
            MPI_File_iread_at(file, 0, in.data, LENGTH(values), MPI_INT, &request);
        EXPECT(stream_release(hold));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_File_close(&file);
    EXPECT_CONTENTS(&in, values);
    buffer_free(&in);
    buffer_free(&out);
}

/* Writes a pattern to a new file in external32, and reads it back. Returns the file's bytes. */
static char *convert_and_restore(enum mem_kind kind, enum way way, MPI_Datatype etype,
                                 MPI_Datatype type, int count, MPI_Offset *position)
{
    struct buffer buffer = buffer_new(kind, 3 * LARGE);
    MPI_Request request;
    MPI_Status status;
    buffer_fill(&buffer, SEED);
    make_file(0);
    MPI_File file = open_file(MPI_COMM_SELF);
    MPI_File_set_view(file, 0, etype, etype, "external32", MPI_INFO_NULL);
    MPI_File_seek(file, 8, MPI_SEEK_SET);
    if (way == WAY_PLAIN)
        MPI_File_write(file, buffer.data, count, type, &status);
    else if (way == WAY_AT)
        MPI_File_write_at(file, 8, buffer.data, count, type, &status);
    else if (MPI_File_iwrite(file, buffer.data, count, type, &request) == MPI_SUCCESS)
        MPI_Wait(&request, &status);
    expect_count(&status, type, count);
    MPI_File_get_position(file, position);
    buffer_clear(&buffer);
    if (way != WAY_NONBLOCKING)
        MPI_File_read_at(file, 8, buffer.data, count, type, &status);
    else if (MPI_File_iread_at(file, 8, buffer.data, count, type, &request) == MPI_SUCCESS)
        MPI_Wait(&request, &status);
    expect_count(&status, type, count);
    EXPECT_PATTERN(&buffer, SEED, buffer.size);
    MPI_File_close(&file);
    buffer_free(&buffer);
    char *contents = test_alloc(3 * LARGE + 100);
    int descriptor = open(NAME, O_RDONLY);
    EXPECT(read(descriptor, contents, 3 * LARGE + 100) > (ssize_t)(3 * LARGE));
    close(descriptor);
    return contents;
}

static void compare_converted(enum way way, MPI_Datatype etype, MPI_Datatype type)
{
    MPI_Offset positions[2];
    char *files[2];
    int size;
    MPI_Type_size(type, &size);
    test_context("way %d, items of %d bytes", way, size);
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++)
        files[kind] =
            convert_and_restore(kind, way, etype, type, (int)(3 * LARGE) / size, &positions[kind]);
    EXPECT_EQ(positions[MEM_DEVICE], positions[MEM_HOST]);
    EXPECT(memcmp(files[MEM_DEVICE], files[MEM_HOST], 3 * LARGE + 100) == 0);
    free(files[MEM_HOST]);
    free(files[MEM_DEVICE]);
}

/* A host buffer gives the expected file. */
static void converted_transfer_needs_bounded_memory(void)
{
    MPI_Datatype all, mixed;
    MPI_Type_contiguous((int)(3 * LARGE / sizeof(int)), MPI_INT, &all);
    MPI_Type_create_struct(2, (int[]){1, 4}, (MPI_Aint[]){0, 4},
                           (MPI_Datatype[]){MPI_INT, MPI_SHORT}, &mixed);
    MPI_Type_commit(&all);
    MPI_Type_commit(&mixed);
    compare_converted(WAY_PLAIN, MPI_BYTE, MPI_INT);
    compare_converted(WAY_AT, MPI_INT, all);
    /* MPICH 4.0.2 crashes when it converts a struct, of host memory too. */
    if (!test_mpi_is("MPICH"))
        compare_converted(WAY_AT, MPI_BYTE, mixed);
    /* MPICH 5.0.2 garbles a nonblocking access in external32, of host memory too. */
    if (!test_mpi_is("MPICH 5.0"))
        compare_converted(WAY_NONBLOCKING, MPI_INT, MPI_INT);
    MPI_Type_free(&all);
    MPI_Type_free(&mixed);
    if (!test_is_bare()) {
        EXPECT(test_counter("peak.pinned") < 3 * LARGE / 2);
        EXPECT_EQ(test_counter("fallbacks.pinned_limit"), 0);
    }
}

/* A long has 4 bytes in external32, and hosts differ in where they put the next call's. */
static void data_that_shrinks_in_the_file_has_no_holes(void)
{
    size_t count = LARGE / sizeof(long);
    long *values = test_alloc(count * sizeof(long));
    unsigned char *contents = test_alloc(4 * count);
    for (size_t index = 0; index < count; index++)
        values[index] = (long)(index % 251);
    struct buffer buffer = buffer_from(MEM_DEVICE, values, count * sizeof(long));
    make_file(0);
    MPI_File file = open_file(MPI_COMM_SELF);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_write_at(file, 0, buffer.data, (int)count, MPI_LONG, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    int descriptor = open(NAME, O_RDONLY);
    EXPECT_EQ(read(descriptor, contents, 4 * count), 4 * count);
    close(descriptor);
    size_t right = 0;
    while (right < count && contents[4 * right + 3] == right % 251)
        right++;
    EXPECT_EQ(right, count);
    buffer_free(&buffer);
    free(contents);
    free(values);
}

static int handled_errors;

static void count_error(MPI_File *file, int *code, ...)
{
    (void)file, (void)code;
    handled_errors++;
}

static int access_wrongly(int fault, enum way way, const struct buffer *buffer)
{
    int modes[] = {MPI_MODE_RDONLY, MPI_MODE_WRONLY, MPI_MODE_RDWR};
    MPI_File file;
    MPI_Errhandler handler;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_open(MPI_COMM_SELF, NAME, modes[fault], MPI_INFO_NULL, &file);
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(file, handler);
    int count = fault == 2 ? -1 : (int)buffer->size;
    int code;
    if (way == WAY_AT)
        code =
            (fault == 1 ? read_by : write_by)(way, file, 0, buffer->data, count, MPI_STATUS_IGNORE);
    else if (fault == 1)
        code = MPI_File_iread_at(file, 0, buffer->data, count, MPI_BYTE, &request);
    else
        code = MPI_File_iwrite_at(file, 0, buffer->data, count, MPI_BYTE, &request);
    if (code == MPI_SUCCESS)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Errhandler_free(&handler);
    MPI_File_close(&file);
    return test_error_class(code);
}

static void erroneous_access_gets_the_class_and_handler_of_a_host_buffer(void)
{
    struct buffer buffers[] = {buffer_new(MEM_HOST, LARGE), buffer_new(MEM_DEVICE, LARGE)};
    make_file(100);
    for (int variant = 0; variant < 6; variant++) {
        enum way way = variant % 2 ? WAY_NONBLOCKING_AT : WAY_AT;
        test_context("fault %d, way %d", variant / 2, way);
        handled_errors = 0;
        int expected = access_wrongly(variant / 2, way, &buffers[0]);
        int handled = handled_errors;
        EXPECT_EQ(access_wrongly(variant / 2, way, &buffers[1]), expected);
        EXPECT_EQ(handled_errors, 2 * handled);
        /* MPICH 5.0.2 returns success once a handler of the program's has run. */
        EXPECT(expected != MPI_SUCCESS || handled > 0 || way == WAY_NONBLOCKING_AT);
    }
    buffer_free(&buffers[0]);
    buffer_free(&buffers[1]);
}

static void freed_read_still_delivers(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer buffer = buffer_new(MEM_DEVICE, 2 * MIB);
    MPI_Request request;
    make_file(buffer.size);
    MPI_File file = open_file(MPI_COMM_SELF);
    MPI_File_iread_at(file, 0, buffer.data, (int)buffer.size, MPI_BYTE, &request);
    MPI_Request_free(&request);
    MPI_File_close(&file);
    EXPECT_PATTERN(&buffer, SEED, buffer.size);
    buffer_free(&buffer);
}

/* Memory holds 3 ints of every 4. The etype is 3 ints, which does not divide a chunk, and the view
 * shows the first half of each pair of stripes. */
static void check_view_and_derived_type(int stripes)
{
    enum {
        STRIPE = 3 * 1001
    };
    int triples = stripes * STRIPE / 3;
    MPI_Datatype etype, stripe, filetype, memory;
    MPI_Type_contiguous(3, MPI_INT, &etype);
    MPI_Type_contiguous(STRIPE / 3, etype, &stripe);
    MPI_Type_create_resized(stripe, 0, (MPI_Aint)sizeof(int) * 2 * STRIPE, &filetype);
    MPI_Type_create_resized(etype, 0, 4 * sizeof(int), &memory);
    MPI_Type_commit(&etype);
    MPI_Type_commit(&filetype);
    MPI_Type_commit(&memory);

    size_t bytes = sizeof(int) * 4 * triples, file_bytes = sizeof(int) * (2 * stripes - 1) * STRIPE;
    int *values = test_alloc(bytes), *in_file = test_alloc(file_bytes);
    memset(values, BUFFER_BLANK, bytes);
    for (int index = 0; index < 3 * triples; index++) {
        values[index / 3 * 4 + index % 3] = index + 1;
        in_file[index / STRIPE * 2 * STRIPE + index % STRIPE] = index + 1;
    }
    /* Zeroes everywhere first, so that the holes have known contents. */
    make_file(0);
    EXPECT_EQ(truncate(NAME, (off_t)file_bytes), 0);

    struct buffer buffer = buffer_from(MEM_DEVICE, values, bytes);
    MPI_Status status;
    MPI_Offset position;
    MPI_File file = open_file(MPI_COMM_SELF);
    MPI_File_set_view(file, 0, etype, filetype, "native", MPI_INFO_NULL);
    EXPECT_EQ(MPI_File_write(file, buffer.data, triples, memory, &status), MPI_SUCCESS);
    expect_count(&status, memory, triples);
    MPI_File_get_position(file, &position);
    EXPECT_EQ(position, triples);
    buffer_clear(&buffer);
    EXPECT_EQ(MPI_File_read_at(file, 0, buffer.data, triples, memory, &status), MPI_SUCCESS);
    expect_count(&status, memory, triples);
    EXPECT_CONTENTS(&buffer, values);
    MPI_File_close(&file);
    expect_file(in_file, file_bytes);

    buffer_free(&buffer);
    free(values);
    free(in_file);
    MPI_Type_free(&etype);
    MPI_Type_free(&stripe);
    MPI_Type_free(&filetype);
    MPI_Type_free(&memory);
}

static void views_and_derived_types_keep_their_gaps(void)
{
    check_view_and_derived_type(3);
    check_view_and_derived_type(1100);
}

static void write_waits_for_the_default_stream(void)
{
    if (test_skip_if_bare())
        return;
    static const size_t sizes[] = {1000, LARGE};
    for (int index = 0; index < LENGTH(sizes); index++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, sizes[index]);
        char *expected = memset(test_alloc(buffer.size), 7, buffer.size);
        make_file(0);
        MPI_File file = open_file(MPI_COMM_SELF);
        stream_delay(0, 0.05);
        CUDA_OK(cudaMemsetAsync(buffer.data, 7, buffer.size, 0));
        write_by(WAY_AT, file, 0, buffer.data, (int)buffer.size, MPI_STATUS_IGNORE);
        MPI_File_close(&file);
        expect_file(expected, buffer.size);
        free(expected);
        buffer_free(&buffer);
    }
}

/* A limit on the size of files stands in for a full disk. Hosts report it as an error or as a
 * short count. */
static void failed_write_reaches_the_caller(void)
{
    static const size_t sizes[] = {7 * MIB, LARGE};
    struct rlimit before, limited;
    getrlimit(RLIMIT_FSIZE, &before);
    limited = (struct rlimit){6 * MIB, before.rlim_max};
    (void)signal(SIGXFSZ, SIG_IGN);
    for (int index = 0; index < LENGTH(sizes); index++) {
        int classes[2], counts[2] = {0, 0};
        for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
            struct buffer buffer = buffer_new(kind, sizes[index]);
            MPI_Status status = {0};
            make_file(0);
            MPI_File file = open_file(MPI_COMM_SELF);
            setrlimit(RLIMIT_FSIZE, &limited);
            int code = write_by(WAY_AT, file, 0, buffer.data, (int)buffer.size, &status);
            setrlimit(RLIMIT_FSIZE, &before);
            classes[kind] = test_error_class(code);
            if (code == MPI_SUCCESS)
                MPI_Get_count(&status, MPI_BYTE, &counts[kind]);
            MPI_File_close(&file);
            buffer_free(&buffer);
        }
        EXPECT_EQ(classes[MEM_DEVICE], classes[MEM_HOST]);
        EXPECT(classes[MEM_DEVICE] != MPI_SUCCESS || counts[MEM_DEVICE] <= (int)(6 * MIB));
    }
}

static void refused_read_leaves_the_buffer_alone(void)
{
    static const size_t sizes[] = {100, LARGE};
    MPI_File file;
    make_file(100);
    MPI_File_open(MPI_COMM_SELF, NAME, MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    for (int index = 0; index < LENGTH(sizes); index++) {
        struct buffer buffer = buffer_new(MEM_DEVICE, sizes[index]);
        EXPECT_CLASS(read_by(WAY_AT, file, 0, buffer.data, (int)buffer.size, MPI_STATUS_IGNORE),
                     MPI_ERR_ACCESS);
        EXPECT_BLANK(&buffer);
        buffer_free(&buffer);
    }
    MPI_File_close(&file);
}

static void forbidden_write_is_an_error_of_the_file(void)
{
    struct buffer buffer = buffer_new(MEM_DEVICE, 100);
    make_file(0);
    MPI_File file = open_file(MPI_COMM_SELF);
    EXPECT(write_by(WAY_AT, file, 0, buffer.data, 100, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    MPI_File_close(&file);
    expect_file("", 0);
    buffer_free(&buffer);
}

TEST_MAIN(TEST_CASE(large_transfer_needs_bounded_memory),
          TEST_CASE(every_call_writes_and_reads_back),
          TEST_CASE(short_read_writes_only_what_was_read),
          TEST_CASE(views_and_derived_types_keep_their_gaps),
          TEST_CASE(write_waits_for_the_default_stream), TEST_CASE(failed_write_reaches_the_caller),
          TEST_CASE(refused_read_leaves_the_buffer_alone), TEST_CASE(freed_read_still_delivers),
          TEST_CASE(nonblocking_start_waits_for_nothing),
          TEST_CASE(converting_start_waits_for_nothing),
          TEST_CASE(data_that_shrinks_in_the_file_has_no_holes),
          TEST_CASE(collective_starts_wait_for_nothing_and_keep_their_order),
          TEST_CASE(collective_of_host_memory_does_not_wait_for_earlier_downloads),
          TEST_CASE(deferred_collective_keeps_its_place_in_the_file),
          TEST_CASE(erroneous_access_gets_the_class_and_handler_of_a_host_buffer),
          TEST_CASE_BY_NAME(nonblocking_transfer_past_the_pinned_limit_needs_bounded_memory),
          TEST_CASE_BY_NAME(converted_transfer_needs_bounded_memory),
          TEST_CASE_BY_NAME(forbidden_write_is_an_error_of_the_file))
