/* Once a collective, a one-sided access or a file access has run, repeating it takes nothing from
 * the heap. The program replaces the allocator's entry points to count gpumpi's calls. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../support/harness.h"

enum {
    INTS = 1 << 16, /* for each rank */
    WARM_UPS = 2
};

static atomic_bool counting;
static atomic_int allocations;
static _Atomic size_t last_caller;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
static const bool can_count = false;
#else
static const bool can_count = true;

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *old, size_t size) __asm__("__libc_realloc");

static void count_for(const void *caller)
{
    Dl_info file;
    if (!counting || !dladdr(caller, &file) || !strstr(file.dli_fname, "libgpumpi_wrap"))
        return;
    allocations++;
    last_caller = (size_t)((const char *)caller - (const char *)file.dli_fbase);
}

void *malloc(size_t size)
{
    count_for(__builtin_return_address(0));
    return libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    count_for(__builtin_return_address(0));
    return libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    count_for(__builtin_return_address(0));
    return libc_realloc(ptr, size);
}
#endif

static struct buffer out, in;
static MPI_Win win;
static MPI_File file;

static int allocations_in(void (*round)(void))
{
    allocations = 0;
    counting = true;
    round();
    counting = false;
    return allocations;
}

static void expect_steady(void (*round)(void), size_t bytes)
{
    if (!can_count || test_is_bare()) {
        test_skip("needs gpumpi and the C library's own allocator");
        return;
    }
    out = buffer_new(MEM_DEVICE, bytes);
    in = buffer_new(MEM_DEVICE, bytes);
    int at_first = 0;
    for (int i = 0; i < WARM_UPS; i++)
        at_first += allocations_in(round);
    EXPECT(at_first > 0); /* or the count is blind */
    int in_steady_state = allocations_in(round);
    test_context("the last at offset %#zx of the library", last_caller);
    EXPECT_EQ(in_steady_state, 0);
    buffer_free(&out);
    buffer_free(&in);
}

static void run_collectives(void)
{
    MPI_Request request;
    MPI_Allreduce(out.data, in.data, INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Bcast(out.data, INTS, MPI_INT, 1, MPI_COMM_WORLD);
    MPI_Allgather(out.data, INTS, MPI_INT, in.data, INTS, MPI_INT, MPI_COMM_WORLD);
    MPI_Alltoall(out.data, INTS, MPI_INT, in.data, INTS, MPI_INT, MPI_COMM_WORLD);
    MPI_Reduce_scatter_block(out.data, in.data, INTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    MPI_Iallreduce(out.data, in.data, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void collectives_allocate_nothing(void)
{
    expect_steady(run_collectives, (size_t)test_ranks * INTS * sizeof(int));
}

/* Enough accesses that a staged epoch starts to share their images. */
static void run_an_epoch(void)
{
    int target = (test_rank + 1) % test_ranks;
    for (int i = 0; i < 40; i++)
        MPI_Accumulate(out.data, 1, MPI_INT, target, 0, 1, MPI_INT, MPI_MAX, win);
    MPI_Put(out.data, 1, MPI_INT, target, 1, 1, MPI_INT, win);
    MPI_Get(in.data, 1, MPI_INT, target, 2, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
}

static void windows_allocate_nothing(void)
{
    struct buffer memory = buffer_new(MEM_DEVICE, 3 * sizeof(int));
    MPI_Win_create(memory.data, (MPI_Aint)memory.size, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD,
                   &win);
    MPI_Win_fence(0, win);
    expect_steady(run_an_epoch, sizeof(int));
    MPI_Win_free(&win);
    buffer_free(&memory);
}

static void access_the_file(void)
{
    MPI_Request request;
    MPI_File_iwrite_at(file, 0, out.data, (int)out.size, MPI_BYTE, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_read_at_all_begin(file, 0, in.data, 8, MPI_BYTE);
    MPI_File_read_at_all_end(file, in.data, MPI_STATUS_IGNORE);
}

static void files_allocate_nothing(void)
{
    MPI_File_open(MPI_COMM_WORLD, "steady.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL,
                  &file);
    expect_steady(access_the_file, 13 * MIB);
    MPI_File_close(&file);
}

TEST_MAIN(TEST_CASE_BY_NAME(collectives_allocate_nothing),
          TEST_CASE_BY_NAME(windows_allocate_nothing), TEST_CASE_BY_NAME(files_allocate_nothing))
