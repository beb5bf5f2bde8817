/* Memory that is attached to dynamic windows. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "fixture.h"

static void check_attached(MPI_Win win, enum mem_kind kind)
{
    struct buffer memory = buffer_new(kind, 70000);
    MPI_Win_attach(win, memory.data, (MPI_Aint)memory.size);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        test_context("%s memory, epoch %d", mem_kind_name(kind), epoch);
        put_in_epoch(win, epoch, address, 60000);
        EXPECT_PATTERN(&memory, 10 + epoch, 60000);
    }
    MPI_Win_detach(win, memory.data);
    buffer_free(&memory);
}

/* It gets no shadow, so the window keeps the host MPI's memory model. */
static void managed_memory_can_be_attached(void)
{
    MPI_Win win = dynamic_window();
    int model = *(int *)attribute(win, MPI_WIN_MODEL);
    check_attached(win, MEM_MANAGED);
    EXPECT_EQ(*(int *)attribute(win, MPI_WIN_MODEL), model);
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
        REGIONS = 1100
    };
    if (test_skip_if_bare())
        return;
    static int expected[REGIONS][2];
    struct buffer memory = buffer_from(MEM_DEVICE, expected, sizeof expected);
    MPI_Win win = dynamic_window();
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
    MPI_Win win = dynamic_window();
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

static void every_kind_of_memory_can_be_attached(void)
{
    MPI_Win win = dynamic_window();
    for (int turn = 0; turn <= MEM_KINDS; turn++)
        check_attached(win, (turn + test_rank) % MEM_KINDS);
    MPI_Win_free(&win);
}

/* Host memory stands between the two regions. The second is named through MPI_BOTTOM. */
static void each_access_finds_its_region(void)
{
    struct buffer regions[] = {buffer_new(MEM_POOL, 8), buffer_new(MEM_HOST, 8),
                               buffer_new(MEM_POOL, 8)};
    MPI_Aint addresses[LENGTH(regions)];
    MPI_Win win = dynamic_window();
    for (int index = 0; index < LENGTH(regions); index++) {
        MPI_Win_attach(win, regions[index].data, 8);
        MPI_Get_address(buffer_at(&regions[index], 4), &addresses[index]);
        addresses[index] = from_next(addresses[index]);
    }
    /* Open MPI 5.0.11 refuses a displacement outside the region, for host memory too. */
    MPI_Aint base = test_mpi_is("Open MPI 5") ? addresses[2] - 4 : 0;
    MPI_Datatype absolute;
    MPI_Type_create_hindexed_block(1, 1, &(MPI_Aint){addresses[2] - base}, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        test_context("epoch %d", epoch);
        int stored = 100 * (int)epoch, old = 0, values[] = {1, 2, 3};
        for (int index = 0; index < LENGTH(regions); index++)
            buffer_write(&regions[index], 0, (int[]){-1, stored}, 8);
        epoch_open(epoch, win);
        MPI_Fetch_and_op(&values[0], &old, MPI_INT, next_rank(), addresses[0], MPI_SUM, win);
        MPI_Accumulate(&values[1], 1, MPI_INT, next_rank(), addresses[1], 1, MPI_INT, MPI_SUM, win);
        MPI_Put(&values[2], 1, MPI_INT, next_rank(), base, 1, absolute, win);
        epoch_close(epoch, win);
        EXPECT_EQ(old, stored);
        EXPECT_CONTENTS(&regions[0], ((int[]){-1, stored + 1}));
        EXPECT_CONTENTS(&regions[1], ((int[]){-1, stored + 2}));
        EXPECT_CONTENTS(&regions[2], ((int[]){-1, 3}));
    }
    EXPECT(attribute(win, MPI_WIN_BASE) == MPI_BOTTOM);
    EXPECT(test_is_bare() || *(int *)attribute(win, MPI_WIN_MODEL) == MPI_WIN_SEPARATE);
    MPI_Type_free(&absolute);
    MPI_Win_free(&win);
    for (int index = 0; index < LENGTH(regions); index++)
        buffer_free(&regions[index]);
}

/* One epoch outlasts them all. Each region overlaps the last, and only detaching shows the put. */
static void regions_come_and_go_within_an_epoch(void)
{
    struct buffer memory = buffer_new(MEM_POOL, 4096);
    MPI_Win win = dynamic_window();
    MPI_Aint address = from_next((MPI_Aint)memory.data) + 100;
    MPI_Win_lock_all(0, win);
    for (int turn = 0; turn < 5; turn++) {
        int found = -1, news = 1000 + turn;
        void *base = buffer_at(&memory, 8 * (size_t)turn);
        buffer_write(&memory, 100, &turn, sizeof turn);
        MPI_Win_attach(win, base, 1000);
        (void)from_next(0);
        MPI_Fetch_and_op(&news, &found, MPI_INT, next_rank(), address, MPI_REPLACE, win);
        MPI_Win_flush(next_rank(), win);
        MPI_Allreduce(MPI_IN_PLACE, &found, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
        MPI_Win_detach(win, base);
        EXPECT_EQ(found, turn);
        EXPECT_BYTES(&memory, 100, &news, sizeof news);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    buffer_free(&memory);
}

/* The second fence also opens an epoch, in which the previous rank reads what this one fetched. */
static void result_in_own_region_is_there_after_the_fence(void)
{
    struct buffer memory = buffer_from(MEM_POOL, (int[]){10 + test_rank, -1}, 8);
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, memory.data, 8);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    int found = -1;
    MPI_Win_fence(0, win);
    MPI_Get(buffer_at(&memory, 4), 1, MPI_INT, next_rank(), address, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(&found, 1, MPI_INT, next_rank(), address + 4, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT_EQ(found, 10 + (test_rank + 2) % test_ranks);
    EXPECT_CONTENTS(&memory, ((int[]){10 + test_rank, 10 + next_rank()}));
    MPI_Win_detach(win, memory.data);
    MPI_Win_free(&win);
    buffer_free(&memory);
}

/* A result need not be attached, so its memory may be detached while it is on its way. */
static void result_outlasts_the_detaching_of_its_memory(void)
{
    struct buffer source = buffer_new(MEM_POOL, 70000), result = buffer_new(MEM_POOL, source.size);
    int bytes = (int)source.size;
    buffer_fill(&source, 4);
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, source.data, bytes);
    MPI_Win_attach(win, result.data, bytes);
    MPI_Aint address = from_next((MPI_Aint)source.data);
    MPI_Win_fence(0, win);
    MPI_Get(result.data, bytes, MPI_BYTE, next_rank(), address, bytes, MPI_BYTE, win);
    MPI_Win_detach(win, result.data);
    MPI_Win_fence(0, win);
    EXPECT_PATTERN(&result, 4, result.size);
    MPI_Win_free(&win);
    buffer_free(&source);
    buffer_free(&result);
}

/* The first half of the memory gets a result, and the program stores to its last cell. All but the
 * first page is attached again meanwhile, and perhaps detached once more. */
static void check_attaching_again(enum mem_kind kind, bool stays)
{
    enum {
        COUNT = 16384,
        SKIPPED = 1024
    };
    static int cells[COUNT], offered[COUNT / 2];
    for (int index = 0; index < COUNT; index++)
        cells[index] = index + 1;
    struct buffer memory = buffer_from(kind, cells, sizeof cells);
    for (int index = 0; index < COUNT / 2; index++)
        cells[index] = offered[index] = -index - 1;
    cells[COUNT - 1] = 77;
    void *part = buffer_at(&memory, sizeof(int[SKIPPED]));
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, offered, sizeof offered);
    MPI_Win_attach(win, memory.data, sizeof cells);
    MPI_Aint address = from_next((MPI_Aint)offered);
    MPI_Win_fence(0, win);
    MPI_Get(memory.data, COUNT / 2, MPI_INT, next_rank(), address, COUNT / 2, MPI_INT, win);
    MPI_Win_detach(win, memory.data);
    buffer_write(&memory, sizeof(int[COUNT - 1]), &cells[COUNT - 1], sizeof(int));
    /* The result may arrive during these. */
    for (int turn = 0; turn < 5; turn++)
        (void)from_next(0);
    MPI_Win_attach(win, part, sizeof(int[COUNT - SKIPPED]));
    if (!stays)
        MPI_Win_detach(win, part);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Win_fence(0, win);
        EXPECT_CONTENTS(&memory, cells);
    }
    MPI_Win_free(&win);
    buffer_free(&memory);
}

static void result_and_contents_outlast_attaching_again(void)
{
    for (int variant = 0; variant < 4; variant++) {
        test_context("variant %d", variant);
        check_attaching_again(variant & 1 ? MEM_POOL : MEM_DEVICE, variant & 2);
    }
}

static void access_past_a_shadowed_region_is_refused(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer memory = buffer_new(MEM_POOL, 16);
    MPI_Win win = dynamic_window();
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, memory.data, 8);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    epoch_open(EPOCH_LOCK, win);
    EXPECT_CLASS(MPI_Put((int[]){1, 2}, 2, MPI_INT, next_rank(), address + 4, 2, MPI_INT, win),
                 MPI_ERR_RMA_RANGE);
    epoch_close(EPOCH_LOCK, win);
    MPI_Win_free(&win);
    EXPECT_BLANK(&memory);
    buffer_free(&memory);
}

/* The origin has accessed the region, and is not told that it has been detached. The policy
 * pipeline gives managed memory a shadow, and the simulated driver unmaps it when it is freed. */
static void host_memory_can_take_the_address_of_a_region(void)
{
    if (test_skip_if_bare())
        return;
    struct buffer memory = buffer_new(MEM_MANAGED, 70000);
    char *page = (char *)(((uintptr_t)memory.data + 65535) & ~(uintptr_t)65535);
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, page, 8);
    MPI_Aint address = from_next((MPI_Aint)page);
    put_in_epoch(win, EPOCH_LOCK, address, 8);
    MPI_Win_detach(win, page);
    buffer_free(&memory);
    if (!EXPECT(mmap(page, 8, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == page))
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Win_attach(win, page, 8);
    put_in_epoch(win, EPOCH_LOCK_ALL, address, 8);
    EXPECT_PATTERN(&((struct buffer){.data = page, .size = 8, .kind = MEM_HOST}),
                   10 + EPOCH_LOCK_ALL, 8);
    MPI_Win_detach(win, page);
    munmap(page, 8);
    MPI_Win_free(&win);
}

/* All are open at once, and each has a region of its own. */
static void many_windows_take_device_memory(void)
{
    enum {
        WINDOWS = 70
    };
    MPI_Win wins[WINDOWS];
    int cells[WINDOWS] = {0};
    struct buffer memory = buffer_from(MEM_DEVICE, cells, sizeof cells);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    for (int index = 0; index < WINDOWS; index++) {
        wins[index] = dynamic_window();
        MPI_Win_attach(wins[index], buffer_at(&memory, index * sizeof(int)), sizeof(int));
    }
    (void)from_next(0);
    for (int index = 0; index < WINDOWS; index++) {
        cells[index] = index + 1;
        MPI_Win_lock(MPI_LOCK_SHARED, next_rank(), 0, wins[index]);
        MPI_Put(&cells[index], 1, MPI_INT, next_rank(), address + index * (MPI_Aint)sizeof(int), 1,
                MPI_INT, wins[index]);
        MPI_Win_unlock(next_rank(), wins[index]);
        MPI_Win_free(&wins[index]);
    }
    EXPECT_CONTENTS(&memory, cells);
    wins[0] = dynamic_window();
    check_attached(wins[0], MEM_DEVICE);
    MPI_Win_free(&wins[0]);
    buffer_free(&memory);
}

/* It leaves none for a directory. */
static void window_may_take_the_last_communicator(void)
{
    static MPI_Comm taken[1 << 15];
    int count = 0;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (count < LENGTH(taken) && MPI_Comm_dup(MPI_COMM_SELF, &taken[count]) == MPI_SUCCESS)
        count++;
    EXPECT(count < LENGTH(taken));
    MPI_Comm_free(&taken[--count]);
    MPI_Win win = dynamic_window();
    check_attached(win, MEM_HOST);
    MPI_Win_free(&win);
    while (count)
        MPI_Comm_free(&taken[--count]);
}

/* Rank 0 is in no MPI call until its GPU shows the last update. The accesses have more bytes, and
 * more blocks, than an owner copies at a time for an origin that cannot map its memory. */
static void passive_target_may_compute(void)
{
    enum {
        COUNT = 50000,
        BLOCKS = 600
    };
    static int cells[COUNT], fetched[COUNT];
    if (test_skip_if_bare())
        return;
    int places[BLOCKS], ones[BLOCKS], last = 0;
    struct buffer memory = buffer_from(test_rank == 0 ? MEM_DEVICE : MEM_HOST, cells, sizeof cells);
    MPI_Datatype scattered, spaced = strided(COUNT / 2, 2, MPI_INT);
    for (int index = 0; index < BLOCKS; index++) {
        places[index] = index * (index + 1) / 8 + index;
        ones[index] = 1;
    }
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_INT, &scattered);
    MPI_Type_commit(&scattered);
    for (int index = 0; index < COUNT - 1; index++)
        cells[index] = index;
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, memory.data, sizeof cells);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    if (test_rank == 1) {
        MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
        MPI_Accumulate(cells, COUNT, MPI_INT, 0, address, COUNT, MPI_INT, MPI_REPLACE, win);
        MPI_Accumulate(ones, BLOCKS, MPI_INT, 0, address, 1, scattered, MPI_SUM, win);
        MPI_Get_accumulate(NULL, 0, MPI_INT, fetched, COUNT / 2, MPI_INT, 0, address, 1, spaced,
                           MPI_NO_OP, win);
        MPI_Accumulate(ones, 1, MPI_INT, 0, address + (MPI_Aint)sizeof(int[COUNT - 1]), 1, MPI_INT,
                       MPI_SUM, win);
        MPI_Win_unlock_all(win);
    }
    for (; test_rank == 0 && !last; test_sleep(0.001))
        buffer_read(&memory, sizeof(int[COUNT - 1]), &last, sizeof last);
    MPI_Barrier(MPI_COMM_WORLD);
    cells[COUNT - 1] = 1;
    for (int index = 0; index < BLOCKS; index++)
        cells[places[index]]++;
    int wrong = 0;
    for (size_t index = 0; index < COUNT / 2; index++)
        wrong += fetched[index] != cells[2 * index];
    if (test_rank == 0)
        EXPECT_CONTENTS(&memory, cells);
    else
        EXPECT_EQ(wrong, 0);
    MPI_Win_free(&win);
    MPI_Type_free(&scattered);
    MPI_Type_free(&spaced);
    buffer_free(&memory);
}

/* Like the next, but with enough to go in chunks. */
static void rank_without_cuda_moves_megabytes(void)
{
    int bytes = 3 * MIB + 5;
    struct buffer memory = buffer_new(test_rank == 1 ? MEM_HOST : MEM_DEVICE, (size_t)bytes);
    struct buffer out = buffer_new(MEM_HOST, memory.size), in = buffer_new(MEM_HOST, memory.size);
    buffer_fill(&out, 3);
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, memory.data, bytes);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    epoch_open(EPOCH_LOCK, win);
    MPI_Put(out.data, bytes, MPI_BYTE, next_rank(), address, bytes, MPI_BYTE, win);
    MPI_Win_flush(next_rank(), win);
    MPI_Get(in.data, bytes, MPI_BYTE, next_rank(), address, bytes, MPI_BYTE, win);
    epoch_close(EPOCH_LOCK, win);
    EXPECT_PATTERN(&memory, 3, memory.size);
    EXPECT_PATTERN(&in, 3, memory.size);
    MPI_Win_free(&win);
    buffer_free(&memory);
    buffer_free(&out);
    buffer_free(&in);
}

/* Rank 1 never uses CUDA, in this case or before it. */
static void rank_without_cuda_reaches_attached_device_memory(void)
{
    int cells[] = {1, 2, 3}, found = 0;
    struct buffer memory = buffer_from(test_rank == 1 ? MEM_HOST : MEM_DEVICE, cells, sizeof cells);
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, memory.data, sizeof cells);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    for (enum epoch epoch = 0; epoch < EPOCHS; epoch++) {
        test_context("epoch %d", epoch);
        int value = 10 + (int)epoch;
        epoch_open(epoch, win);
        MPI_Put(&value, 1, MPI_INT, next_rank(), address, 1, MPI_INT, win);
        MPI_Accumulate(&value, 1, MPI_INT, next_rank(), address + 4, 1, MPI_INT, MPI_SUM, win);
        MPI_Get(&found, 1, MPI_INT, next_rank(), address + 8, 1, MPI_INT, win);
        epoch_close(epoch, win);
        cells[0] = value;
        cells[1] += value;
        EXPECT_CONTENTS(&memory, cells);
        EXPECT_EQ(found, cells[2]);
        buffer_write(&memory, 8, &value, sizeof value);
        cells[2] = value;
    }
    MPI_Win_detach(win, memory.data);
    MPI_Win_free(&win);
    buffer_free(&memory);
}

enum {
    CELLS = 9000 /* of an array that is attached in three parts */
};

/* Each step touches every `stride`th cell. */
static void check_accesses_across_regions(enum mem_kind kind, enum mem_kind own, int stride)
{
    static const size_t edges[] = {0, 3001, 3004, CELLS};
    static int cells[CELLS], values[CELLS], fetched[CELLS];
    int count = CELLS / stride;
    for (int index = 0; index < CELLS; index++) {
        cells[index] = -index;
        values[index] = index + 1;
        fetched[index] = 2 * values[index];
    }
    struct buffer memory = buffer_from(kind, cells, sizeof cells);
    struct buffer out = buffer_from(own, values, count * sizeof(int));
    struct buffer in = buffer_new(own, out.size);
    MPI_Datatype type = strided(count, stride, MPI_INT);
    MPI_Request request;
    MPI_Win win = dynamic_window();
    for (int part = 0; part + 1 < LENGTH(edges); part++)
        MPI_Win_attach(win, buffer_at(&memory, edges[part] * sizeof(int)),
                       (MPI_Aint)((edges[part + 1] - edges[part]) * sizeof(int)));
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    epoch_open(EPOCH_FENCE, win);
    MPI_Put(out.data, count, MPI_INT, next_rank(), address, 1, type, win);
    epoch_close(EPOCH_FENCE, win);
    epoch_open(EPOCH_LOCK, win);
    /* Open MPI 4.1.4 corrupts the heap when an accumulate fetches from a type with gaps. */
    bool fetches = stride == 1 || !test_is_bare() || !test_mpi_is("Open MPI 4");
    if (fetches)
        MPI_Get_accumulate(out.data, count, MPI_INT, in.data, count, MPI_INT, next_rank(), address,
                           stride == 1 ? count : 1, stride == 1 ? MPI_INT : type, MPI_SUM, win);
    else
        MPI_Accumulate(out.data, count, MPI_INT, next_rank(), address, 1, type, MPI_SUM, win);
    MPI_Win_flush(next_rank(), win);
    if (fetches)
        EXPECT_CONTENTS(&in, values);
    /* The host MPI may complete a request early for a type with gaps; see docs/guarantees.md. */
    if (stride == 1) {
        MPI_Rget(in.data, count, MPI_INT, next_rank(), address, count, MPI_INT, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Get(in.data, count, MPI_INT, next_rank(), address, 1, type, win);
        MPI_Win_flush(next_rank(), win);
    }
    EXPECT_CONTENTS(&in, fetched);
    epoch_close(EPOCH_LOCK, win);
    for (int index = 0; index < count; index++)
        cells[(size_t)index * stride] = fetched[index];
    EXPECT_CONTENTS(&memory, cells);
    MPI_Win_free(&win);
    MPI_Type_free(&type);
    buffer_free(&memory);
    buffer_free(&out);
    buffer_free(&in);
}

/* Each region holds one pair, whose data has a gap. */
static void check_pairs_across_regions(enum mem_kind kind)
{
    struct {
        short value;
        int index;
    } own[] = {{1, 10}, {5, 11}}, offered[] = {{2, 20}, {4, 21}};
    struct buffer memory = buffer_from(kind, own, sizeof own);
    MPI_Win win = dynamic_window();
    for (int part = 0; part < LENGTH(own); part++)
        MPI_Win_attach(win, buffer_at(&memory, part * sizeof *own), sizeof *own);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    epoch_open(EPOCH_LOCK, win);
    MPI_Accumulate(offered, 2, MPI_SHORT_INT, next_rank(), address, 2, MPI_SHORT_INT, MPI_MAXLOC,
                   win);
    epoch_close(EPOCH_LOCK, win);
    MPI_Win_free(&win);
    buffer_read(&memory, 0, own, sizeof own);
    EXPECT(own[0].value == 2 && own[0].index == 20 && own[1].value == 5 && own[1].index == 11);
    buffer_free(&memory);
}

static bool host_memory_may_be_spanned(void)
{
    static char halves[2][1 << 16], data[sizeof halves];
    MPI_Win win = dynamic_window();
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int half = 0; half < 2; half++)
        MPI_Win_attach(win, halves[half], sizeof *halves);
    MPI_Aint address = from_next((MPI_Aint)halves);
    epoch_open(EPOCH_LOCK, win);
    int code =
        MPI_Put(data, sizeof data, MPI_BYTE, next_rank(), address, sizeof data, MPI_BYTE, win);
    epoch_close(EPOCH_LOCK, win);
    MPI_Win_free(&win);
    MPI_Allreduce(MPI_IN_PLACE, &code, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    return code == MPI_SUCCESS;
}

static void access_may_span_regions_of_one_array(void)
{
    if (!host_memory_may_be_spanned()) {
        test_skip("the host MPI refuses that for host memory, as osc rdma of Open MPI 4.1.4 does");
        return;
    }
    for (int variant = 0; variant < 8; variant++) {
        test_context("variant %d", variant);
        check_accesses_across_regions(variant & 1 ? MEM_POOL : MEM_DEVICE,
                                      variant & 2 ? MEM_DEVICE : MEM_HOST, variant & 4 ? 2 : 1);
    }
    /* Open MPI 4.1.4 and 5.0.11 corrupt the heap with pairs that have gaps, of host memory too. */
    if (!test_mpi_is("Open MPI"))
        for_each_route(check_pairs_across_regions);
}

/* The middle number has four bytes in each region, and its sums carry from one to the other. */
static void check_number_across_regions(enum mem_kind kind)
{
    int64_t cells[] = {1, UINT32_MAX, 3}, ones[] = {1, 1, 1}, old = 0, swapped = 0;
    int64_t sum = cells[1] + 2, last = -5;
    struct buffer memory = buffer_from(kind, cells, sizeof cells);
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, buffer_at(&memory, 12), 12);
    MPI_Win_attach(win, memory.data, 12);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    epoch_open(EPOCH_LOCK, win);
    MPI_Accumulate(ones, 3, MPI_INT64_T, next_rank(), address, 3, MPI_INT64_T, MPI_SUM, win);
    MPI_Fetch_and_op(ones, &old, MPI_INT64_T, next_rank(), address + 8, MPI_SUM, win);
    MPI_Win_flush(next_rank(), win);
    MPI_Compare_and_swap(&last, &sum, &swapped, MPI_INT64_T, next_rank(), address + 8, win);
    epoch_close(EPOCH_LOCK, win);
    EXPECT_EQ(old, sum - 1);
    EXPECT_EQ(swapped, sum);
    EXPECT_CONTENTS(&memory, ((int64_t[]){2, last, 4}));
    MPI_Win_free(&win);
    buffer_free(&memory);
}

static void number_may_lie_across_regions(void)
{
    check_number_across_regions(MEM_HOST);
    for_each_route(check_number_across_regions);
}

/* Of the five cells of the result, the middle one is not attached. The previous rank reads the two
 * regions in the epoch that the second fence opens. */
static void result_across_own_regions_is_there_after_the_fence(void)
{
    int cells[10] = {10 + test_rank, 20 + test_rank, 30, 40 + test_rank, 50 + test_rank}, found[2];
    struct buffer memory = buffer_from(MEM_POOL, cells, sizeof cells);
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, memory.data, 7 * sizeof(int));
    MPI_Win_attach(win, buffer_at(&memory, 8 * sizeof(int)), 2 * sizeof(int));
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    MPI_Win_fence(0, win);
    MPI_Get(buffer_at(&memory, 5 * sizeof(int)), 5, MPI_INT, next_rank(), address, 5, MPI_INT, win);
    MPI_Win_fence(0, win);
    MPI_Get(&found[0], 1, MPI_INT, next_rank(), address + 24, 1, MPI_INT, win);
    MPI_Get(&found[1], 1, MPI_INT, next_rank(), address + 32, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EXPECT_EQ(found[0], 20 + (test_rank + 2) % test_ranks);
    EXPECT_EQ(found[1], 40 + (test_rank + 2) % test_ranks);
    for (int index = 0; index < 5; index++)
        cells[5 + index] = 10 * (index + 1) + (index == 2 ? 0 : next_rank());
    EXPECT_CONTENTS(&memory, cells);
    MPI_Win_free(&win);
    buffer_free(&memory);
}

static void window_of_host_memory_may_be_left_to_finalize(void)
{
    if (test_mpi_is("MPICH 5"))
        test_skip("the host MPI's MPI_Finalize fails over libfabric while a window is open");
    else
        check_attached(dynamic_window(), MEM_HOST);
}

/* A window of one rank makes the ranks' tables of windows differ. */
static void window_may_be_left_to_finalize_after_others_came_and_went(void)
{
    if (test_mpi_is("MPICH 5")) {
        test_skip("the host MPI's MPI_Finalize fails over libfabric while a window is open");
        return;
    }
    MPI_Win own = MPI_WIN_NULL;
    void *base;
    if (test_rank == 1)
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_SELF, (void *)&base, &own);
    MPI_Win first = dynamic_window();
    if (test_rank == 1)
        MPI_Win_free(&own);
    check_attached(dynamic_window(), MEM_HOST);
    MPI_Win_free(&first);
}

/* The simulated driver leaves the page after an allocation unused. A type has one block in each,
 * and the second starts at the border. The driver closes that page after a kernel, so the
 * allocation is too small for digests. */
static void host_region_may_adjoin_a_device_allocation(void)
{
    if (test_skip_if_bare())
        return;
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, values[] = {1, 2, 3, 4};
    struct buffer device = {.size = MIB, .kind = MEM_DEVICE};
    struct buffer page = {.size = (size_t)getpagesize(), .kind = MEM_HOST};
    EXPECT_EQ(cudaMalloc((void **)&device.data, device.size), cudaSuccess);
    page.data =
        mmap(buffer_at(&device, device.size), page.size, PROT_READ | PROT_WRITE, flags, -1, 0);
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, 2, (MPI_Aint[]){0, (MPI_Aint)device.size}, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Win win = dynamic_window();
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_attach(win, device.data, (MPI_Aint)device.size);
    MPI_Win_attach(win, page.data, (MPI_Aint)page.size);
    MPI_Aint address = from_next((MPI_Aint)device.data);
    epoch_open(EPOCH_LOCK, win);
    EXPECT_EQ(MPI_Put(values, 4, MPI_INT, next_rank(), address, 1, type, win), MPI_SUCCESS);
    EXPECT_CLASS(MPI_Put(values, 4, MPI_INT, next_rank(), address + (MPI_Aint)device.size - 8, 4,
                         MPI_INT, win),
                 MPI_ERR_RMA_RANGE);
    epoch_close(EPOCH_LOCK, win);
    MPI_Win_free(&win);
    EXPECT_BYTES(&device, 0, values, 8);
    EXPECT_BYTES(&page, 0, &values[2], 8);
    EXPECT(mmap(page.data, page.size, PROT_NONE, flags, -1, 0) == page.data);
    MPI_Type_free(&type);
    cudaFree(device.data);
}

static size_t peak_resident_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_maxrss << 10;
}

/* Rank 1 cannot map the memory. The accumulate fetches more than it sends, from every other cell.
 */
static void proxy_needs_bounded_memory(void)
{
    enum {
        COUNT = 4 * MIB + 2,
        SENT = COUNT / 4
    };
    static int cells[COUNT], fetched[COUNT / 2];
    if (test_skip_if_bare())
        return;
    struct buffer memory = buffer_new(MEM_DEVICE, test_rank == 0 ? sizeof cells : 1);
    MPI_Datatype spaced = strided(COUNT / 2, 2, MPI_INT);
    for (int index = 0; index < COUNT; index++)
        cells[index] = index;
    MPI_Win win = dynamic_window();
    MPI_Win_attach(win, memory.data, (MPI_Aint)memory.size);
    MPI_Aint address = from_next((MPI_Aint)memory.data);
    if (test_rank == 1) {
        size_t before = peak_resident_bytes();
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
        MPI_Put(cells, COUNT, MPI_INT, 0, address, COUNT, MPI_INT, win);
        MPI_Win_flush(0, win);
        EXPECT(peak_resident_bytes() - before < sizeof cells / 2);
        MPI_Get_accumulate(cells, SENT, MPI_INT, fetched, COUNT / 2, MPI_INT, 0, address, 1, spaced,
                           MPI_SUM, win);
        MPI_Win_unlock(0, win);
        int wrong = 0;
        for (int index = 0; index < COUNT / 2; index++)
            wrong += fetched[index] != 2 * index;
        EXPECT_EQ(wrong, 0);
        EXPECT(test_counter("bytes.ring") >= sizeof cells);
    }
    MPI_Win_free(&win);
    for (int index = 0; index < SENT; index++)
        cells[2 * (size_t)index] += index;
    if (test_rank == 0)
        EXPECT_CONTENTS(&memory, cells);
    MPI_Type_free(&spaced);
    buffer_free(&memory);
}

static void attach_where_ranks_may_lack_gpumpi(void)
{
    struct buffer memory = buffer_new(MEM_DEVICE, 8);
    MPI_Win_attach(dynamic_window(), memory.data, 8);
}

TEST_MAIN(TEST_CASE(managed_memory_can_be_attached),
          TEST_CASE(every_kind_of_memory_can_be_attached),
          TEST_CASE(device_and_host_memory_can_be_attached_in_turn),
          TEST_CASE(many_regions_can_be_attached),
          TEST_CASE(one_lock_guards_attached_device_memory),
          TEST_CASE(each_access_finds_its_region), TEST_CASE(regions_come_and_go_within_an_epoch),
          TEST_CASE(result_in_own_region_is_there_after_the_fence),
          TEST_CASE(result_across_own_regions_is_there_after_the_fence),
          TEST_CASE(access_may_span_regions_of_one_array),
          TEST_CASE(result_outlasts_the_detaching_of_its_memory),
          TEST_CASE(result_and_contents_outlast_attaching_again),
          TEST_CASE(number_may_lie_across_regions),
          TEST_CASE(access_past_a_shadowed_region_is_refused),
          TEST_CASE_BY_NAME(passive_target_may_compute),
          TEST_CASE_BY_NAME(rank_without_cuda_moves_megabytes),
          TEST_CASE_BY_NAME(rank_without_cuda_reaches_attached_device_memory),
          TEST_CASE_BY_NAME(window_may_take_the_last_communicator),
          TEST_CASE_BY_NAME(host_memory_can_take_the_address_of_a_region),
          TEST_CASE_BY_NAME(many_windows_take_device_memory),
          TEST_CASE_BY_NAME(window_of_host_memory_may_be_left_to_finalize),
          TEST_CASE_BY_NAME(window_may_be_left_to_finalize_after_others_came_and_went),
          TEST_CASE_BY_NAME(host_region_may_adjoin_a_device_allocation),
          TEST_CASE_BY_NAME(proxy_needs_bounded_memory),
          TEST_CASE_BY_NAME(attach_where_ranks_may_lack_gpumpi))
