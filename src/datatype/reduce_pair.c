#include "datatype/reduce_pair.h"

#include "core/error.h"
#include "core/job.h"
#include "datatype/datatype.h"

/* Of equal values, the one with the lower index wins. */
#define LOCATE(name, value, beats)                                                                 \
    static void name(void *in, void *inout, int *count, MPI_Datatype *type)                        \
    {                                                                                              \
        struct __attribute__((packed)) {                                                           \
            value first;                                                                           \
            int index;                                                                             \
        } *theirs = in, *ours = inout;                                                             \
        (void)type;                                                                                \
        for (int i = 0; i < *count; i++)                                                           \
            if (theirs[i].first beats ours[i].first ||                                             \
                (theirs[i].first == ours[i].first && theirs[i].index < ours[i].index))             \
                ours[i] = theirs[i];                                                               \
    }

#define LOCATE_BOTH(name, value) LOCATE(least_##name, value, <) LOCATE(greatest_##name, value, >)

LOCATE_BOTH(short, short)
LOCATE_BOTH(long, long)
LOCATE_BOTH(double, double)
LOCATE_BOTH(long_double, long double)

/* The handles are made at first use, under the job lock. */
static struct pair {
    size_t value_bytes;
    MPI_User_function *functions[2];
    bool is_made;
    MPI_Datatype packed;
    MPI_Op ops[2];
} pairs[] = {
    {sizeof(short), .functions = {least_short, greatest_short}},
    {sizeof(long), .functions = {least_long, greatest_long}},
    {sizeof(double), .functions = {least_double, greatest_double}},
    {sizeof(long double), .functions = {least_long_double, greatest_long_double}},
};

static bool has_finisher;

static struct pair *find(MPI_Op op, MPI_Datatype type)
{
    if (op != MPI_MINLOC && op != MPI_MAXLOC)
        return NULL;
    const MPI_Datatype named[] = {MPI_SHORT_INT, MPI_LONG_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT};
    for (size_t index = 0; index < sizeof pairs / sizeof *pairs; index++)
        if (type == named[index])
            return &pairs[index];
    return NULL;
}

bool reduce_pair_applies(MPI_Op op, MPI_Datatype type)
{
    return find(op, type) != NULL;
}

static void finish(void)
{
    for (struct pair *pair = pairs; pair < pairs + sizeof pairs / sizeof *pairs; pair++) {
        if (!pair->is_made)
            continue;
        datatype_free(&pair->packed);
        host.Op_free(&pair->ops[0]);
        host.Op_free(&pair->ops[1]);
        pair->is_made = false;
    }
    has_finisher = false;
}

static int make(struct pair *pair)
{
    TRY(host.Type_contiguous((int)(pair->value_bytes + sizeof(int)), MPI_BYTE, &pair->packed));
    TRY(host.Type_commit(&pair->packed));
    TRY(host.Op_create(pair->functions[0], true, &pair->ops[0]));
    TRY(host.Op_create(pair->functions[1], true, &pair->ops[1]));
    if (!has_finisher)
        job_on_finalize(finish);
    pair->is_made = has_finisher = true;
    return 0;
}

int reduce_pair_stand_in(MPI_Op *op, MPI_Datatype *type)
{
    struct pair *pair = find(*op, *type);
    if (!pair)
        return 0;
    job_lock();
    int error = pair->is_made ? 0 : make(pair);
    job_unlock();
    *op = pair->ops[*op == MPI_MAXLOC];
    *type = pair->packed;
    return error;
}
