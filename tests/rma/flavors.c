/* Windows on managed memory, and memory that MPI allocates on the device. */
#include "fixture.h"

static MPI_Info asking_for(const char *memory)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "gpumpi_memory", memory);
    return info;
}

static bool is_on_device(const void *pointer)
{
    struct cudaPointerAttributes attributes;
    CUDA_OK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type == cudaMemoryTypeDevice;
}

/* Rank 0 has it, beside each kind of memory on the others. */
static void managed_window_needs_no_synchronisation_of_its_own(void)
{
    for (enum mix mix = MIX_DEVICE; mix < MIXES; mix++) {
        test_context("mix %d", mix);
        struct exposed exposed =
            exposed_new(test_rank ? mix_kind(mix) : MEM_MANAGED, &(int){1}, sizeof(int), 1);
        int news = 42, old = 0;
        if (test_rank == 0) {
            *(volatile int *)exposed.memory.data = 7;
            MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            EXPECT_EQ(*(volatile int *)exposed.memory.data, news);
            EXPECT_EQ(*(int *)attribute(exposed.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);
        } else if (test_rank == 1) {
            MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, exposed.win);
            MPI_Fetch_and_op(&news, &old, MPI_INT, 0, 0, MPI_REPLACE, exposed.win);
            MPI_Win_unlock(0, exposed.win);
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
            EXPECT_EQ(old, 7);
        }
        exposed_free(&exposed);
    }
}

static void alloc_mem_follows_the_hint(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Info info = asking_for(" CUDA:Device"), unknown = asking_for("cuda:texture");
    struct buffer own = buffer_new(MEM_DEVICE, 8);
    void *base = NULL;
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "4194304");
    MPI_Alloc_mem(1000, info, (void *)&base);
    EXPECT(is_on_device(base) && (uintptr_t)base % (4 * MIB) == 0);
    MPI_Free_mem(base);
    EXPECT(!is_on_device(base));
    MPI_Alloc_mem(1000, MPI_INFO_NULL, (void *)&base);
    EXPECT(!is_on_device(base));
    MPI_Free_mem(base);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_CLASS(MPI_Alloc_mem(1000, unknown, (void *)&base), MPI_ERR_INFO_VALUE);
    EXPECT_CLASS(MPI_Alloc_mem((MPI_Aint)1 << 50, info, (void *)&base), MPI_ERR_NO_MEM);
    EXPECT_CLASS(MPI_Free_mem(own.data), MPI_ERR_BASE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Info_free(&info);
    MPI_Info_free(&unknown);
    buffer_free(&own);
}

/* In the second round only rank 0 gives the hint. */
static void allocated_window_follows_each_ranks_hint(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Info info = asking_for("cuda:device");
    CUDA_OK(cudaFree(NULL));
    for (int round = 0; round < 2; round++) {
        bool hinted = round == 0 || test_rank == 0;
        struct buffer memory = {.size = 5000, .kind = hinted ? MEM_DEVICE : MEM_HOST};
        MPI_Win win;
        MPI_Win_allocate(5000, 1, hinted ? info : MPI_INFO_NULL, MPI_COMM_WORLD,
                         (void *)&memory.data, &win);
        EXPECT_EQ(is_on_device(memory.data), hinted);
        EXPECT(attribute(win, MPI_WIN_BASE) == memory.data);
        EXPECT_EQ(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), 5000);
        EXPECT_EQ(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_ALLOCATE);
        for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
            char expected[5000];
            pattern_write(expected, 10 + epoch, 0, sizeof expected);
            put_in_epoch(win, epoch, 0, sizeof expected);
            EXPECT_CONTENTS(&memory, expected);
        }
        MPI_Win_free(&win);
        EXPECT(!is_on_device(memory.data));
    }
    MPI_Info_free(&info);
}

static void check_shared(MPI_Info info, bool contiguous, MPI_Aint first_size)
{
    MPI_Aint size = test_rank ? 100 : first_size;
    struct buffer own = {.size = (size_t)size, .kind = MEM_DEVICE};
    struct buffer last = {.size = 100, .kind = MEM_DEVICE};
    char *first, expected[100];
    int unit;
    MPI_Win win;
    MPI_Win_allocate_shared(size, 4, info, MPI_COMM_WORLD, (void *)&own.data, &win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, (void *)&first);
    EXPECT_EQ(size, first_size ? first_size : 100);
    MPI_Win_shared_query(win, test_ranks - 1, &size, &unit, (void *)&last.data);
    EXPECT(size == 100 && unit == 4 && is_on_device(last.data));
    EXPECT(!contiguous || last.data == first + first_size + (size_t)100 * (test_ranks - 2));
    EXPECT(test_rank < test_ranks - 1 || last.data == own.data);

    pattern_write(expected, 6, 0, sizeof expected);
    MPI_Win_fence(0, win);
    if (test_rank == 0)
        buffer_write(&last, 0, expected, 96);
    if (test_rank == 0)
        MPI_Put(expected + 96, 4, MPI_BYTE, test_ranks - 1, 24, 4, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    EXPECT_CONTENTS(&last, expected);
    MPI_Win_free(&win);
}

static void shared_window_is_device_memory_of_every_rank(void)
{
    if (test_skip_if_bare())
        return;
    MPI_Info info = asking_for("cuda:device");
    CUDA_OK(cudaFree(NULL));
    for (int variant = 0; variant < 4; variant++) {
        test_context("variant %d", variant);
        MPI_Info_set(info, "alloc_shared_noncontig", variant < 2 ? "false" : "true");
        check_shared(info, variant < 2, variant % 2 ? 0 : 36);
    }

    void *base;
    MPI_Win win;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT_CLASS(MPI_Win_allocate_shared(8, 1, test_rank ? MPI_INFO_NULL : info, MPI_COMM_WORLD,
                                         (void *)&base, &win),
                 MPI_ERR_RMA_SHARED);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Info_free(&info);
}

TEST_MAIN(TEST_CASE(managed_window_needs_no_synchronisation_of_its_own),
          TEST_CASE(alloc_mem_follows_the_hint),
          TEST_CASE(allocated_window_follows_each_ranks_hint),
          TEST_CASE(shared_window_is_device_memory_of_every_rank))
