#include "datatype/op.h"

#include "core/error.h"
#include "core/job.h"
#include "core/map.h"

/* By handle, under the job lock. Each value is a count of holds, shifted past one flag. */
static struct map held;

enum {
    FREED = 1,
    ONE_HOLD = 2
};

bool op_is_user_defined(MPI_Op op)
{
    const MPI_Op predefined[] = {MPI_SUM,    MPI_PROD,   MPI_MAX,     MPI_MIN,   MPI_LAND,
                                 MPI_LOR,    MPI_LXOR,   MPI_BAND,    MPI_BOR,   MPI_BXOR,
                                 MPI_MAXLOC, MPI_MINLOC, MPI_REPLACE, MPI_NO_OP, MPI_OP_NULL};
    for (size_t index = 0; index < sizeof predefined / sizeof(MPI_Op); index++)
        if (op == predefined[index])
            return false;
    return op != (MPI_Op)0;
}

bool op_suits_host(MPI_Op op, MPI_Datatype type)
{
    char unused[2];
    job_lock();
    int result = host.Allreduce(&unused[0], &unused[1], 0, type, op, job.self);
    job_unlock();
    return result == MPI_SUCCESS;
}

static uintptr_t state_of(MPI_Op op)
{
    return (uintptr_t)map_get(&held, MAP_KEY(op));
}

int op_hold(MPI_Op op)
{
    if (!op_is_user_defined(op))
        return 0;
    job_lock();
    int error = map_put(&held, MAP_KEY(op), (void *)(state_of(op) + ONE_HOLD));
    job_unlock();
    return error;
}

void op_release(MPI_Op op)
{
    if (!op_is_user_defined(op))
        return;
    job_lock();
    uintptr_t state = state_of(op) - ONE_HOLD;
    if (state >= ONE_HOLD)
        map_probe(&held, MAP_KEY(op))->value = (void *)state;
    else
        map_remove(&held, MAP_KEY(op));
    job_unlock();
    if (state == FREED)
        host.Op_free(&op);
}

int op_free(MPI_Op *op)
{
    job_lock();
    uintptr_t state = op ? state_of(*op) : 0;
    if (state)
        map_probe(&held, MAP_KEY(*op))->value = (void *)(state | FREED);
    job_unlock();
    if (!state)
        return host.Op_free(op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}
