#include "fixture.h"

struct exposed exposed_new(enum mem_kind kind, const void *contents, size_t size, int disp_unit)
{
    struct exposed exposed = {contents ? buffer_from(kind, contents, size) : buffer_new(kind, size),
                              MPI_WIN_NULL};
    MPI_Win_create(exposed.memory.data, (MPI_Aint)size, disp_unit, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &exposed.win);
    return exposed;
}

void exposed_free(struct exposed *exposed)
{
    MPI_Win_free(&exposed->win);
    buffer_free(&exposed->memory);
}

MPI_Win dynamic_window(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    return win;
}

MPI_Aint from_next(MPI_Aint own)
{
    MPI_Sendrecv_replace(&own, 1, MPI_AINT, previous_rank(), 0, next_rank(), 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    return own;
}

enum mem_kind mix_kind(enum mix mix)
{
    if (mix == MIX_POOL)
        return MEM_POOL;
    return mix == MIX_DEVICE || (mix == MIX_ALTERNATE && test_rank % 2 == 0) ? MEM_DEVICE
                                                                             : MEM_HOST;
}

void *attribute(MPI_Win win, int keyval)
{
    void *value = NULL;
    int found = 0;
    MPI_Win_get_attr(win, keyval, (void *)&value, &found);
    EXPECT(found);
    return value;
}

int next_rank(void)
{
    return (test_rank + 1) % test_ranks;
}

int previous_rank(void)
{
    return (test_rank + test_ranks - 1) % test_ranks;
}

MPI_Group group_of(int rank)
{
    MPI_Group world;
    MPI_Group group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &group);
    MPI_Group_free(&world);
    return group;
}

MPI_Datatype strided(int count, int stride, MPI_Datatype item)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, stride, item, &type);
    MPI_Type_commit(&type);
    return type;
}

static void post_and_start(MPI_Win win)
{
    MPI_Group origins = group_of(previous_rank());
    MPI_Group targets = group_of(next_rank());
    MPI_Win_post(origins, 0, win);
    MPI_Win_start(targets, 0, win);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

void epoch_open(enum epoch epoch, MPI_Win win)
{
    if (epoch == EPOCH_FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    } else if (epoch == EPOCH_START) {
        post_and_start(win);
    } else {
        MPI_Barrier(MPI_COMM_WORLD);
        if (epoch == EPOCH_LOCK)
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next_rank(), 0, win);
        else
            MPI_Win_lock_all(0, win);
    }
}

void epoch_close(enum epoch epoch, MPI_Win win)
{
    if (epoch == EPOCH_FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    } else if (epoch == EPOCH_START) {
        MPI_Win_complete(win);
        MPI_Win_wait(win);
    } else {
        if (epoch == EPOCH_LOCK)
            MPI_Win_unlock(next_rank(), win);
        else
            MPI_Win_unlock_all(win);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

void put_in_epoch(MPI_Win win, enum epoch epoch, MPI_Aint displacement, int bytes)
{
    struct buffer out = buffer_new(MEM_DEVICE, (size_t)bytes);
    buffer_fill(&out, 10 + epoch);
    epoch_open(epoch, win);
    MPI_Put(out.data, bytes, MPI_BYTE, next_rank(), displacement, bytes, MPI_BYTE, win);
    epoch_close(epoch, win);
    buffer_free(&out);
}

void for_each_placement(void (*check)(enum mem_kind window, enum mem_kind own))
{
    static const char *const names[MIXES] = {"device", "host", "alternating", "pool"};
    for (enum mix mix = 0; mix < MIXES; mix++) {
        for (enum mem_kind own = MEM_HOST; own <= MEM_DEVICE; own++) {
            test_context("%s windows, %s buffers", names[mix], mem_kind_name(own));
            check(mix_kind(mix), own);
        }
    }
}

void for_each_route(void (*check)(enum mem_kind kind))
{
    test_context("device window");
    check(MEM_DEVICE);
    test_context("pool window");
    check(MEM_POOL);
}
