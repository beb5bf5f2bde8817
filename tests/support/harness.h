/* The harness of the black-box tests: ordinary MPI and CUDA programs made of named cases.
 *
 *     static void device_message_arrives(void)
 *     {
 *         struct buffer buffer = buffer_new(MEM_DEVICE, 100);
 *         if (test_rank == 0) {
 *             buffer_fill(&buffer, 7);
 *             MPI_Send(buffer.data, 60, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
 *         } else {
 *             MPI_Recv(buffer.data, 100, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
 *             EXPECT_PATTERN(&buffer, 7, 60);
 *         }
 *         buffer_free(&buffer);
 *     }
 *
 *     TEST_MAIN(TEST_CASE(device_message_arrives), TEST_CASE(...))
 *
 * Every rank runs each case, and a case fails if an expectation fails on any rank. The program's
 * arguments select cases: names or shell patterns, where a leading '-' excludes. The harness makes
 * no CUDA call until a case asks for CUDA memory or a stream. All of it may be used from threads.
 * tests/README.md tells how to list a program's runs.
 */
#ifndef GPUMPI_TESTS_HARNESS_H
#define GPUMPI_TESTS_HARNESS_H

#include <cuda_runtime_api.h>
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Cases. */

struct test_case {
    const char *name;
    void (*run)(void);
    bool by_name; /* Runs only when named in full: it ends the job, or needs its own settings. */
};

/* clang-format off */
#define TEST_CASE(function) {#function, function, false}
#define TEST_CASE_BY_NAME(function) {#function, function, true}
/* clang-format on */

/* Initialises MPI unless the program has, runs the cases, finalises and returns the exit status. */
int test_main(int argc, char **argv, int thread_level, const struct test_case *cases, int count);

#define TEST_MAIN_AT(thread_level, ...)                                                            \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        static const struct test_case cases[] = {__VA_ARGS__};                                     \
        return test_main(argc, argv, thread_level, cases, LENGTH(cases));                          \
    }
#define TEST_MAIN(...) TEST_MAIN_AT(MPI_THREAD_SINGLE, __VA_ARGS__)
#define TEST_MAIN_THREADED(...) TEST_MAIN_AT(MPI_THREAD_MULTIPLE, __VA_ARGS__)

extern int test_rank, test_ranks; /* in MPI_COMM_WORLD */

/* Says which variant of the case this thread is in, for the messages of failed expectations. */
void test_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Marks the case as skipped; the caller returns. The host MPI's version is added to the reason. */
void test_skip(const char *reason);

/* Whether the host MPI's name and version begin so: "MPICH", "MPICH 4.0", "Open MPI 4.1.4". */
bool test_mpi_is(const char *prefix);

/* Whether this is `tests/run --bare`, which checks the tests themselves: no gpumpi and no CUDA, and
 * every kind of buffer is host memory. */
bool test_is_bare(void);

/* In a bare run, skips the case and returns true: `if (test_skip_if_bare()) return;`. */
bool test_skip_if_bare(void);

/* Whether the CUDA driver is the simulated one. */
bool test_is_simulated(void);

/* Whether a rank of MPI_COMM_WORLD is on this rank's node. */
bool test_shares_node(int rank);

/* One of this process's counters (gpumpi.h). Ends the job if there is no such counter. */
unsigned long long test_counter(const char *name);

void test_sleep(double seconds);

/* Zeroed host memory, to be given to free(). Ends the job if there is none. */
void *test_alloc(size_t size) __attribute__((returns_nonnull, malloc));

/* Expectations. Each evaluates to whether it held; the case carries on either way. */

#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) test_expect(__FILE__, __LINE__, #condition, (condition))
#define EXPECT_EQ(actual, expected)                                                                \
    test_expect_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
/* The MPI error code belongs to the class. */
#define EXPECT_CLASS(code, error_class) EXPECT_EQ(test_error_class(code), error_class)
/* The status has this source and tag, and a count of so many bytes. */
#define EXPECT_STATUS(status, source, tag, bytes)                                                  \
    test_expect_status(__FILE__, __LINE__, status, source, tag, bytes)
/* Ends the job unless a CUDA runtime or driver call succeeds. */
#define CUDA_OK(call) test_require_zero(__FILE__, __LINE__, #call, (int)(call))

bool test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool test_expect(const char *file, int line, const char *text, bool holds);
bool test_expect_equal(const char *file, int line, const char *text, long long actual,
                       long long expected);
bool test_expect_status(const char *file, int line, const MPI_Status *status, int source, int tag,
                        size_t bytes);
void test_require_zero(const char *file, int line, const char *text, int result);
int test_error_class(int code);

/* Buffers. They are written and read on a fresh non-blocking stream, which waits for no other, so
 * that data still in flight is seen as stale. Only buffer_new and buffer_free may synchronise. */

enum mem_kind {
    MEM_HOST,
    MEM_DEVICE,  /* cudaMalloc */
    MEM_PINNED,  /* cudaMallocHost */
    MEM_MANAGED, /* cudaMallocManaged */
    MEM_POOL,    /* cudaMallocAsync */
    MEM_VMM,     /* cuMemMap; spans two mappings, which meet in the middle of the data */
    MEM_KINDS
};

enum {
    BUFFER_BLANK = 0xEE, /* every byte of a new buffer and of its guards */
    BUFFER_GUARD = 256   /* bytes on each side of the data */
};

struct buffer {
    void *data;
    size_t size;
    enum mem_kind kind;
    void *allocation;
};

const char *mem_kind_name(enum mem_kind kind);

struct buffer buffer_new(enum mem_kind kind, size_t size);
struct buffer buffer_from(enum mem_kind kind, const void *contents, size_t size);

/* Expects the guards to be intact, then frees. */
#define buffer_free(buffer) buffer_free_at(__FILE__, __LINE__, buffer)

static inline void *buffer_at(const struct buffer *buffer, size_t offset)
{
    return (char *)buffer->data + offset;
}

void buffer_write(const struct buffer *buffer, size_t offset, const void *from, size_t length);
void buffer_read(const struct buffer *buffer, size_t offset, void *to, size_t length);

/* Fills the whole buffer with the pattern of `seed`, or with BUFFER_BLANK. */
void buffer_fill(const struct buffer *buffer, uint64_t seed);
void buffer_clear(const struct buffer *buffer);

/* Writes `length` bytes of the endless pattern of `seed`, from `offset` on, to host memory. */
void pattern_write(void *to, uint64_t seed, size_t offset, size_t length);

/* The buffer holds `length` bytes of the pattern, and is blank after them. */
#define EXPECT_PATTERN(buffer, seed, length)                                                       \
    buffer_expect_pattern(__FILE__, __LINE__, buffer, seed, length)
#define EXPECT_BLANK(buffer) EXPECT_PATTERN(buffer, 0, 0)
/* The whole buffer equals the host memory at `expected`. */
#define EXPECT_CONTENTS(buffer, expected)                                                          \
    buffer_expect_bytes(__FILE__, __LINE__, buffer, 0, expected, (buffer)->size)
#define EXPECT_BYTES(buffer, offset, expected, length)                                             \
    buffer_expect_bytes(__FILE__, __LINE__, buffer, offset, expected, length)

void buffer_free_at(const char *file, int line, struct buffer *buffer);
bool buffer_expect_pattern(const char *file, int line, const struct buffer *buffer, uint64_t seed,
                           size_t length);
bool buffer_expect_bytes(const char *file, int line, const struct buffer *buffer, size_t offset,
                         const void *expected, size_t length);

/* Busy streams. A host function stands in for a long kernel. */

/* Keeps the stream busy for this long. */
void stream_delay(cudaStream_t stream, double seconds);

/* Keeps the stream busy until stream_release, or for `limit` seconds at most. */
struct hold *stream_hold(cudaStream_t stream, double limit);

/* Lets the stream go and waits for it. Returns false if the limit had passed first. */
bool stream_release(struct hold *hold);

#endif
