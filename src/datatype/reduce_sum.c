#include "datatype/reduce_sum.h"

#include <string.h>

#include "core/job.h"
#include "core/quirks.h"
#include "core/settings.h"
#include "datatype/record.h"
#include "datatype/reduce.h"

static bool host_saturates;
static MPI_Op sum_of_bytes, sum_of_shorts;

/* Whole blocks of a fixed length are what compilers vectorise without being asked. */
#define WRAPPING_SUM(name, element)                                                                \
    static void name(void *in, void *inout, int *count, MPI_Datatype *type)                        \
    {                                                                                              \
        enum {                                                                                     \
            BLOCK = 64                                                                             \
        };                                                                                         \
        (void)type;                                                                                \
        for (size_t done = 0; done < (size_t)*count; done += BLOCK) {                              \
            element a[BLOCK] = {0}, b[BLOCK] = {0};                                                \
            size_t offset = done * sizeof *a, left = *count * sizeof *a - offset;                  \
            size_t bytes = left < sizeof a ? left : sizeof a;                                      \
            memcpy(a, (char *)in + offset, bytes);                                                 \
            memcpy(b, (char *)inout + offset, bytes);                                              \
            for (int i = 0; i < BLOCK; i++)                                                        \
                b[i] += a[i];                                                                      \
            memcpy((char *)inout + offset, b, bytes);                                              \
        }                                                                                          \
    }

WRAPPING_SUM(add_bytes, uint8_t)
WRAPPING_SUM(add_shorts, uint16_t)

static void free_ops(void)
{
    host_saturates = false;
    host.Op_free(&sum_of_bytes);
    host.Op_free(&sum_of_shorts);
}

void reduce_sum_join(void)
{
    if (!family_cooperates(FAMILY_REDUCE))
        return;
    /* It depends on the processor, which may differ between nodes. */
    int saturates = quirks.small_sums_saturate;
    host.Allreduce(MPI_IN_PLACE, &saturates, 1, MPI_INT, MPI_MAX, job.world);
    if (!saturates)
        return;
    host.Op_create(add_bytes, true, &sum_of_bytes);
    host.Op_create(add_shorts, true, &sum_of_shorts);
    host_saturates = true;
    job_on_finalize(free_ops);
}

MPI_Op reduce_op_for_host(MPI_Op op, MPI_Datatype type)
{
    struct reduction reduction;
    const struct datatype *known = host_saturates && op == MPI_SUM ? predefined_find(type) : NULL;
    if (!host_saturates || op != MPI_SUM || (known && known->size > sizeof(uint16_t)) ||
        !reduction_find(op, type, &reduction) || reduction.element > ELEMENT_U64 ||
        reduction.size > sizeof(uint16_t))
        return op;
    return reduction.size == 1 ? sum_of_bytes : sum_of_shorts;
}
