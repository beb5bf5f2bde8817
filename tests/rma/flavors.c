/* Windows on managed memory, dynamic windows, and memory that MPI allocates on the device. */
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

/* Gives the next rank's value. It is no barrier, so it refreshes no shadow. */
static MPI_Aint from_next(MPI_Aint own)
{
    MPI_Sendrecv_replace(&own, 1, MPI_AINT, previous_rank(), 0, next_rank(), 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return own;
}

static void put_pattern(MPI_Win win, enum epoch epoch, MPI_Aint displacement, int bytes)
{
    struct buffer out = buffer_new(MEM_DEVICE, (size_t)bytes);
    buffer_fill(&out, 10 + epoch);
    epoch_open(epoch, win);
    MPI_Put(out.data, bytes, MPI_BYTE, next_rank(), displacement, bytes, MPI_BYTE, win);
    epoch_close(epoch, win);
    buffer_free(&out);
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

static void check_attached(MPI_Win win, enum mem_kind kind)
{
    struct buffer memory = buffer_new(kind, 70000);
    MPI_Win_attach(win, memory.data, (MPI_Aint)memory.size);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        test_context("%s memory, epoch %d", mem_kind_name(kind), epoch);
        put_pattern(win, epoch, address, 60000);
        EXPECT_PATTERN(&memory, 10 + epoch, 60000);
    }
    MPI_Win_detach(win, memory.data);
    buffer_free(&memory);
}

static void managed_memory_can_be_attached(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    check_attached(win, MEM_MANAGED);
    MPI_Win_free(&win);
}

/* Each device buffer gets the address of the one before it. */
static void device_and_host_memory_can_be_attached_in_turn(void)
{
    static const enum mem_kind kinds[] = {MEM_DEVICE, MEM_HOST, MEM_DEVICE};
    if (test_skip_if_bare())
        return;
    MPI_Win win;
    unsigned long long before = test_counter("bytes.ipc");
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int index = 0; index < LENGTH(kinds); index++)
        check_attached(win, kinds[index]);
    EXPECT_EQ(test_counter("bytes.ipc") - before, 2 * EPOCHS * 60000);
    MPI_Win_free(&win);
}

static void many_regions_can_be_attached(void)
{
    enum {
        REGIONS = 600
    };
    if (test_skip_if_bare())
        return;
    static int expected[REGIONS][2];
    struct buffer memory = buffer_from(MEM_DEVICE, expected, sizeof expected);
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (size_t region = 0; region < REGIONS; region++)
        EXPECT_EQ(MPI_Win_attach(win, buffer_at(&memory, region * sizeof *expected), sizeof(int)),
                  MPI_SUCCESS);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    epoch_open(EPOCH_LOCK, win);
    for (int region = 0; region < REGIONS; region++) {
        expected[region][0] = region;
        MPI_Put(expected[region], 1, MPI_INT, next_rank(),
                address + region * (MPI_Aint)sizeof *expected, 1, MPI_INT, win);
    }
    EXPECT_CLASS(MPI_Put(expected, 2, MPI_INT, next_rank(), address, 2, MPI_INT, win),
                 MPI_ERR_RMA_RANGE);
    epoch_close(EPOCH_LOCK, win);
    EXPECT_CONTENTS(&memory, expected);
    MPI_Win_free(&win);
    buffer_free(&memory);
}

static void one_lock_guards_attached_device_memory(void)
{
    enum {
        TURNS = 20
    };
    if (test_skip_if_bare())
        return;
    struct buffer memory = buffer_from(MEM_DEVICE, &(int){0}, sizeof(int));
    MPI_Aint address = (MPI_Aint)memory.data;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, memory.data, sizeof(int));
    MPI_Bcast(&address, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    for (int turn = 0, count; turn < TURNS; turn++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&count, 1, MPI_INT, 0, address, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
        count++;
        test_sleep(0.0005);
        MPI_Put(&count, 1, MPI_INT, 0, address, 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_CONTENTS(&memory, &(int){test_rank == 0 ? TURNS * test_ranks : 0});
    MPI_Win_detach(win, memory.data);
    MPI_Win_free(&win);
    buffer_free(&memory);
}

static void attach_memory_that_cannot_be_mapped(void)
{
    struct buffer memory = buffer_new(test_shares_node(next_rank()) ? MEM_POOL : MEM_DEVICE, 8);
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, memory.data, 8);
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
            put_pattern(win, epoch, 0, sizeof expected);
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
          TEST_CASE(managed_memory_can_be_attached),
          TEST_CASE(device_and_host_memory_can_be_attached_in_turn),
          TEST_CASE(many_regions_can_be_attached),
          TEST_CASE(one_lock_guards_attached_device_memory),
          TEST_CASE_BY_NAME(attach_memory_that_cannot_be_mapped),
          TEST_CASE(alloc_mem_follows_the_hint),
          TEST_CASE(allocated_window_follows_each_ranks_hint),
          TEST_CASE(shared_window_is_device_memory_of_every_rank))
