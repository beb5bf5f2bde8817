/* A window's attributes, route and resources, and the errors of one-sided calls. */
#include <dirent.h>
#include <stdlib.h>

#include "fixture.h"

static int model(MPI_Win win)
{
    return *(int *)attribute(win, MPI_WIN_MODEL);
}

ROUTED_CASE(attributes_describe_the_programs_memory)
{
    struct exposed exposed = exposed_new(kind, NULL, 120, 4);
    EXPECT(attribute(exposed.win, MPI_WIN_BASE) == exposed.memory.data);
    EXPECT_EQ(*(MPI_Aint *)attribute(exposed.win, MPI_WIN_SIZE), 120);
    EXPECT_EQ(*(int *)attribute(exposed.win, MPI_WIN_DISP_UNIT), 4);
    exposed_free(&exposed);
}

static int note_base(MPI_Win win, int keyval, void *value, void *state)
{
    (void)keyval;
    (void)state;
    *(void **)value = attribute(win, MPI_WIN_BASE);
    return MPI_SUCCESS;
}

ROUTED_CASE(delete_callback_sees_the_programs_base)
{
    struct exposed exposed = exposed_new(kind, NULL, 8, 1);
    void *base = exposed.memory.data;
    void *seen = NULL;
    int keyval;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_base, &keyval, NULL);
    MPI_Win_set_attr(exposed.win, keyval, &seen);
    exposed_free(&exposed);
    EXPECT(seen == base);
    MPI_Win_free_keyval(&keyval);
}

static void expect_route(enum mem_kind kind, bool direct)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(kind, NULL, 100, 1);
    char out[100];
    pattern_write(out, 5, 0, sizeof out);
    unsigned long long before = test_counter("bytes.ipc");
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Put(out, 100, MPI_BYTE, next_rank(), 0, 100, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_PATTERN(&exposed.memory, 5, 100);
    EXPECT_EQ(test_counter("bytes.ipc") - before, direct ? 100 : 0);
    EXPECT_EQ(model(exposed.win), direct ? MPI_WIN_UNIFIED : MPI_WIN_SEPARATE);
    exposed_free(&exposed);
    EXPECT_EQ(test_counter("held.mapped"), 0);
}

static void plain_device_memory_is_direct(void)
{
    expect_route(MEM_DEVICE, true);
}

static int open_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    if (EXPECT(folder != NULL) && folder)
        closedir(folder);
    return count;
}

/* The first lies in an allocation of 5 GiB. The simulated driver needs a descriptor for each
 * allocation, so the others share one. */
static void windows_of_any_size_and_number_are_direct_and_hold_no_descriptor(void)
{
    enum {
        WINDOWS = 150
    };
    if (test_skip_if_bare())
        return;
    char *large, *small;
    MPI_Win wins[WINDOWS];
    int descriptors = 0;
    CUDA_OK(cudaMalloc((void **)&large, 5120 * MIB));
    CUDA_OK(cudaMalloc((void **)&small, WINDOWS));
    for (int index = 0; index < WINDOWS; index++) {
        MPI_Win_create(index ? small + index : large, index ? 1 : (MPI_Aint)(5120 * MIB), 1,
                       MPI_INFO_NULL, MPI_COMM_WORLD, &wins[index]);
        EXPECT_EQ(model(wins[index]), MPI_WIN_UNIFIED);
        if (index == 1)
            descriptors = open_descriptors();
    }
    EXPECT_EQ(open_descriptors(), descriptors);
    for (int index = 0; index < WINDOWS; index++)
        MPI_Win_free(&wins[index]);
    CUDA_OK(cudaFree(large));
    CUDA_OK(cudaFree(small));
}

static void one_pool_window_makes_all_shadows(void)
{
    expect_route(test_rank == 0 ? MEM_POOL : MEM_DEVICE, false);
}

static void device_memory_is_shadowed(void)
{
    expect_route(MEM_DEVICE, false);
}

/* Rank 1 never uses CUDA, in this case or before it. */
static void rank_without_cuda_reaches_a_device_window(void)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(test_rank == 1 ? MEM_HOST : MEM_DEVICE, NULL, 100, 1);
    char out[100];
    pattern_write(out, test_rank, 0, sizeof out);
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Put(out, 100, MPI_BYTE, next_rank(), 0, 100, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_PATTERN(&exposed.memory, previous_rank(), 100);
    if (test_rank == 1)
        EXPECT_EQ(test_counter("peak.pinned") + test_counter("peak.mapped"), 0);
    exposed_free(&exposed);
}

static void memory_may_be_freed_a_barrier_before_its_shadow(void)
{
    struct exposed exposed = exposed_new(MEM_POOL, NULL, 100, 1);
    buffer_free(&exposed.memory);
    struct buffer successor = buffer_new(MEM_POOL, 100);
    buffer_fill(&successor, 1);
    EXPECT_EQ(MPI_Barrier(MPI_COMM_WORLD), MPI_SUCCESS);
    EXPECT_EQ(MPI_Win_free(&exposed.win), MPI_SUCCESS);
    EXPECT_PATTERN(&successor, 1, 100);
    buffer_free(&successor);
}

/* Unbounded staging would take 128 MiB. */
static void long_epochs_stage_within_bounds(void)
{
    enum {
        COUNT = 1 << 17,
        CALLS = 256
    };
    if (test_skip_if_bare())
        return;
    int *values = test_alloc(COUNT * sizeof *values);
    for (int i = 0; i < COUNT; i++)
        values[i] = i;
    struct buffer source = buffer_from(MEM_DEVICE, values, COUNT * sizeof *values);
    for (enum mem_kind kind = MEM_HOST; kind <= MEM_DEVICE; kind++) {
        for (enum epoch epoch = EPOCH_FENCE; epoch <= EPOCH_LOCK; epoch += EPOCH_LOCK) {
            struct exposed exposed = exposed_new(kind, NULL, source.size, 1);
            epoch_open(epoch, exposed.win);
            for (int call = 0; call < CALLS && test_rank == 0; call++)
                MPI_Accumulate(kind == MEM_HOST ? source.data : values, COUNT, MPI_INT, 1, 0, COUNT,
                               MPI_INT, MPI_REPLACE, exposed.win);
            epoch_close(epoch, exposed.win);
            if (test_rank == 1)
                EXPECT_CONTENTS(&exposed.memory, values);
            exposed_free(&exposed);
        }
    }
    EXPECT(test_counter("peak.pinned") < 40 * MIB);
    EXPECT_EQ(test_counter("fallbacks.pinned_limit"), 0);
    buffer_free(&source);
    free(values);
}

static void access_outside_a_direct_window_is_refused_and_writes_nothing(void)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(MEM_DEVICE, NULL, 10 * sizeof(int), sizeof(int));
    struct buffer own = buffer_new(MEM_DEVICE, 11 * sizeof(int));
    MPI_Win win = exposed.win;
    MPI_Datatype wide = strided(6, 2, MPI_INT);
    MPI_Datatype backwards = strided(3, -1, MPI_INT);
    int to = next_rank();
    MPI_Request request;
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    buffer_fill(&own, 1);
    epoch_open(EPOCH_LOCK, win);
    EXPECT_CLASS(MPI_Put(own.data, 11, MPI_INT, to, 0, 11, MPI_INT, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Get(own.data, 2, MPI_INT, to, 9, 2, MPI_INT, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Put(own.data, 6, MPI_INT, to, 0, 1, wide, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Put(own.data, 3, MPI_INT, to, 1, 1, backwards, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Rput(own.data, 1, MPI_INT, to, (MPI_Aint)1 << 62, 1, MPI_INT, win, &request),
                 MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Fetch_and_op(&to, own.data, MPI_INT, to, 10, MPI_SUM, win), MPI_ERR_RMA_RANGE);
    EXPECT_CLASS(MPI_Put(own.data, 3, MPI_INT, to, 0, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    EXPECT_CLASS(MPI_Accumulate(own.data, 1, MPI_FLOAT, to, 0, 1, MPI_FLOAT, MPI_BAND, win),
                 MPI_ERR_OP);
    epoch_close(EPOCH_LOCK, win);
    EXPECT_BLANK(&exposed.memory);
    EXPECT_PATTERN(&own, 1, own.size);
    MPI_Type_free(&wide);
    MPI_Type_free(&backwards);
    buffer_free(&own);
    exposed_free(&exposed);
}

/* MPICH counts that member in the type's true bounds. */
static void empty_member_of_a_target_type_may_lie_outside_the_window(void)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(MEM_DEVICE, NULL, sizeof(int), 1);
    MPI_Datatype empty, type;
    int value = 9;
    MPI_Type_vector(0, 1, 1, MPI_INT, &empty);
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){-100, 0},
                           (MPI_Datatype[]){empty, MPI_INT}, &type);
    MPI_Type_commit(&type);
    epoch_open(EPOCH_LOCK, exposed.win);
    MPI_Put(&value, 1, MPI_INT, next_rank(), 0, 1, type, exposed.win);
    epoch_close(EPOCH_LOCK, exposed.win);
    EXPECT_CONTENTS(&exposed.memory, &value);
    MPI_Type_free(&empty);
    MPI_Type_free(&type);
    exposed_free(&exposed);
}

static void misused_epochs_on_a_direct_window_are_refused(void)
{
    if (test_skip_if_bare())
        return;
    struct exposed exposed = exposed_new(MEM_DEVICE, NULL, 8, 1);
    MPI_Win win = exposed.win;
    int to = next_rank();
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    EXPECT_CLASS(MPI_Put(&to, 1, MPI_INT, to, 0, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_flush(to, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_unlock(to, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Win_lock(-77, to, 0, win), MPI_ERR_LOCKTYPE);
    EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, test_ranks, 0, win), MPI_ERR_RANK);
    EXPECT_EQ(MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, to, 0, win), MPI_ERR_RMA_SYNC);
    EXPECT_CLASS(MPI_Put(&to, -1, MPI_INT, to, 0, 1, MPI_INT, win), MPI_ERR_COUNT);
    EXPECT_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    EXPECT_EQ(MPI_Win_unlock(to, win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_BLANK(&exposed.memory);
    exposed_free(&exposed);
}

static void put_from_device(void)
{
    struct exposed exposed = exposed_new(MEM_HOST, NULL, 8, 1);
    struct buffer out = buffer_new(MEM_DEVICE, 8);
    epoch_open(EPOCH_FENCE, exposed.win);
    MPI_Put(out.data, 8, MPI_BYTE, next_rank(), 0, 8, MPI_BYTE, exposed.win);
    epoch_close(EPOCH_FENCE, exposed.win);
}

TEST_MAIN(TEST_CASE_BY_NAME(rank_without_cuda_reaches_a_device_window),
          TEST_CASE(attributes_describe_the_programs_memory),
          TEST_CASE(delete_callback_sees_the_programs_base),
          TEST_CASE(plain_device_memory_is_direct),
          TEST_CASE(windows_of_any_size_and_number_are_direct_and_hold_no_descriptor),
          TEST_CASE(one_pool_window_makes_all_shadows),
          TEST_CASE_BY_NAME(device_memory_is_shadowed),
          TEST_CASE(memory_may_be_freed_a_barrier_before_its_shadow),
          TEST_CASE(long_epochs_stage_within_bounds),
          TEST_CASE(access_outside_a_direct_window_is_refused_and_writes_nothing),
          TEST_CASE(empty_member_of_a_target_type_may_lie_outside_the_window),
          TEST_CASE(misused_epochs_on_a_direct_window_are_refused),
          TEST_CASE_BY_NAME(put_from_device))
