/* Under MPI_ERRORS_RETURN, a call that fails on one rank leaves no other rank waiting. */
#include "fixture.h"

enum {
    FAULTY = 1,
    BYTES = 64
};

static void expect_works(enum mem_kind kind)
{
    struct exposed exposed = exposed_new(kind, NULL, BYTES, 1);
    char out[BYTES];
    pattern_write(out, 7, 0, BYTES);
    epoch_open(EPOCH_FENCE, exposed.win);
    MPI_Put(out, BYTES, MPI_BYTE, next_rank(), 0, BYTES, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_FENCE, exposed.win);
    EXPECT_PATTERN(&exposed.memory, 7, BYTES);
    exposed_free(&exposed);
}

/* The faulty rank exposes more than its allocation holds. */
static int create_past_the_allocation(enum mem_kind others, MPI_Win *win, struct buffer *memory)
{
    *memory = buffer_new(test_rank == FAULTY ? MEM_DEVICE : others, BYTES);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    int code = MPI_Win_create(memory->data, test_rank == FAULTY ? (MPI_Aint)1 << 40 : BYTES, 1,
                              MPI_INFO_NULL, MPI_COMM_WORLD, win);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    return code;
}

static void creation_fails_on_every_rank(void)
{
    if (test_skip_if_bare())
        return;
    for (enum mem_kind others = MEM_HOST; others <= MEM_DEVICE; others++) {
        struct buffer memory;
        MPI_Win win;
        EXPECT_CLASS(create_past_the_allocation(others, &win, &memory),
                     test_rank == FAULTY ? MPI_ERR_BUFFER : MPI_ERR_OTHER);
        EXPECT(win == MPI_WIN_NULL);
        buffer_free(&memory);
        expect_works(others);
    }
}

/* With GPUMPI_STAGING=whole, where ranks cannot tell each other. */
static void creation_leaves_an_empty_window_to_free(void)
{
    struct buffer memory;
    MPI_Win win;
    EXPECT_CLASS(create_past_the_allocation(MEM_HOST, &win, &memory),
                 test_rank == FAULTY ? MPI_ERR_BUFFER : MPI_SUCCESS);
    MPI_Aint *size = NULL;
    int found = 0;
    MPI_Win_get_attr(win, MPI_WIN_SIZE, (void *)&size, &found);
    EXPECT_EQ(found ? *size : -1, test_rank == FAULTY ? 0 : BYTES);
    EXPECT_EQ(MPI_Win_free(&win), MPI_SUCCESS);
    buffer_free(&memory);
}

/* With the faulty rank's downloads made to fail, so that it cannot fill a shadow. */
static void creation_without_a_shadow_fails_on_every_rank(void)
{
    struct buffer memory = buffer_new(MEM_POOL, BYTES);
    MPI_Win win;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(MPI_Win_create(memory.data, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win) !=
           MPI_SUCCESS);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    EXPECT(win == MPI_WIN_NULL);
    buffer_free(&memory);
    expect_works(MEM_HOST);
}

#define EXPECT_ONLY_FAULTY_FAILS(call) EXPECT_EQ((call) != MPI_SUCCESS, test_rank == FAULTY)

/* With the faulty rank's downloads made to fail. The error is reported once. */
static void deferred_put_fails_the_call_that_completes_it(void)
{
    struct exposed exposed = exposed_new(MEM_HOST, NULL, BYTES, 1);
    void *own;
    CUDA_OK(cudaMalloc(&own, BYTES));
    MPI_Win_set_errhandler(exposed.win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, exposed.win);
    struct hold *hold = stream_hold(0, 5);
    EXPECT_EQ(MPI_Put(own, BYTES, MPI_BYTE, next_rank(), 0, BYTES, MPI_BYTE, exposed.win),
              MPI_SUCCESS);
    EXPECT(stream_release(hold));
    EXPECT_ONLY_FAULTY_FAILS(MPI_Win_fence(0, exposed.win));
    EXPECT_EQ(MPI_Win_fence(MPI_MODE_NOSUCCEED, exposed.win), MPI_SUCCESS);
    CUDA_OK(cudaFree(own));
    exposed_free(&exposed);
}

static int handler_calls, handled_code;

static void note_error(MPI_Win *win, int *code, ...)
{
    handler_calls += *win != MPI_WIN_NULL;
    handled_code = *code;
}

/* With the faulty rank's uploads made to fail. Only freeing the window would bring it the put. */
static void error_of_freeing_goes_to_the_handler_of_the_window(void)
{
    char out[BYTES] = {1};
    void *memory;
    MPI_Win win;
    MPI_Errhandler handler;
    cudaStream_t stream = 0;
    CUDA_OK(cudaMallocAsync(&memory, BYTES, stream));
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_create_errhandler(note_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    (void)from_next(0);
    if (test_rank != FAULTY) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, FAULTY, 0, win);
        MPI_Put(out, BYTES, MPI_BYTE, FAULTY, 0, BYTES, MPI_BYTE, win);
        MPI_Win_unlock(FAULTY, win);
    }
    int code = MPI_Win_free(&win);
    EXPECT_ONLY_FAULTY_FAILS(code);
    EXPECT_EQ(handler_calls, test_rank == FAULTY);
    EXPECT_EQ(handled_code, code);
    EXPECT(win == MPI_WIN_NULL);
    CUDA_OK(cudaFreeAsync(memory, stream));
}

/* Each barrier waits for the GPU, which takes the faulty rank past its last good wait. */
static void wear_out_the_gpu(void)
{
    int code = MPI_SUCCESS;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 30; i++)
        code = MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    EXPECT_ONLY_FAULTY_FAILS(code);
}

/* On a direct window this leaves work on the GPU for the next synchronisation. */
static void put_a_byte(MPI_Win win)
{
    static const char byte = 1;
    if (test_rank == FAULTY)
        MPI_Put(&byte, 1, MPI_BYTE, 0, 0, 1, MPI_BYTE, win);
}

static void fence_twice(MPI_Win win)
{
    EXPECT_ONLY_FAULTY_FAILS(MPI_Win_fence(0, win));
    put_a_byte(win);
    EXPECT_ONLY_FAULTY_FAILS(MPI_Win_fence(MPI_MODE_NOSUCCEED, win));
}

static void post_and_complete(MPI_Win win, bool direct)
{
    MPI_Group other = group_of(1 - test_rank);
    EXPECT_ONLY_FAULTY_FAILS(MPI_Win_post(other, 0, win));
    EXPECT_EQ(MPI_Win_start(other, 0, win), MPI_SUCCESS);
    put_a_byte(win);
    EXPECT_EQ(MPI_Win_complete(win) != MPI_SUCCESS, direct && test_rank == FAULTY);
    EXPECT_EQ(MPI_Win_wait(win), MPI_SUCCESS);
    MPI_Group_free(&other);
}

/* Rank 0 can have the lock only if the faulty rank no longer holds it. */
static void lock_after_the_faulty_rank(MPI_Win win)
{
    int nothing = 0;
    MPI_Bcast(&nothing, 1, MPI_INT, FAULTY, MPI_COMM_WORLD);
    if (test_rank == 0) {
        char byte;
        EXPECT_EQ(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, FAULTY, 0, win), MPI_SUCCESS);
        EXPECT_EQ(MPI_Get(&byte, 1, MPI_BYTE, FAULTY, 0, 1, MPI_BYTE, win), MPI_SUCCESS);
        EXPECT_EQ(MPI_Win_unlock(FAULTY, win), MPI_SUCCESS);
    }
    MPI_Bcast(&nothing, 1, MPI_INT, 0, MPI_COMM_WORLD);
}

static void synchronise_in_every_way(MPI_Win win, bool direct)
{
    if (test_rank == FAULTY)
        EXPECT(MPI_Win_unlock(FAULTY, win) != MPI_SUCCESS);
    lock_after_the_faulty_rank(win);
    if (test_rank == FAULTY)
        EXPECT(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, FAULTY, 0, win) != MPI_SUCCESS);
    lock_after_the_faulty_rank(win);
    fence_twice(win);
    post_and_complete(win, direct);
    EXPECT_ONLY_FAULTY_FAILS(MPI_Win_fence(0, win));
    if (direct)
        put_a_byte(win);
    EXPECT_EQ(MPI_Win_free(&win) != MPI_SUCCESS, direct && test_rank == FAULTY);
    EXPECT(win == MPI_WIN_NULL);
}

/* With every wait for the faulty rank's GPU made to fail from some point on. Two ranks. */
static void synchronisation_goes_on_after_a_gpu_fault(void)
{
    struct exposed windows[] = {exposed_new(MEM_DEVICE, NULL, BYTES, 1),
                                exposed_new(MEM_POOL, NULL, BYTES, 1)};
    for (int i = 0; i < LENGTH(windows); i++) {
        MPI_Win_set_errhandler(windows[i].win, MPI_ERRORS_RETURN);
        if (test_rank == FAULTY)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, FAULTY, 0, windows[i].win);
    }
    wear_out_the_gpu();
    for (int i = 0; i < LENGTH(windows); i++) {
        test_context("%s window", mem_kind_name(windows[i].memory.kind));
        synchronise_in_every_way(windows[i].win, windows[i].memory.kind == MEM_DEVICE);
        buffer_free(&windows[i].memory);
    }
}

TEST_MAIN(TEST_CASE(creation_fails_on_every_rank),
          TEST_CASE_BY_NAME(creation_leaves_an_empty_window_to_free),
          TEST_CASE_BY_NAME(creation_without_a_shadow_fails_on_every_rank),
          TEST_CASE_BY_NAME(deferred_put_fails_the_call_that_completes_it),
          TEST_CASE_BY_NAME(error_of_freeing_goes_to_the_handler_of_the_window),
          TEST_CASE_BY_NAME(synchronisation_goes_on_after_a_gpu_fault))
