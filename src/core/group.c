#include "core/group.h"

#include "core/error.h"

int group_is_within(MPI_Comm inner, MPI_Comm outer, bool *within)
{
    MPI_Group inner_group, outer_group, others;
    int count;
    TRY(host.Comm_group(inner, &inner_group));
    TRY(host.Comm_group(outer, &outer_group));
    TRY(host.Group_difference(inner_group, outer_group, &others));
    TRY(host.Group_size(others, &count));
    *within = count == 0;
    TRY(host.Group_free(&others));
    TRY(host.Group_free(&outer_group));
    return host.Group_free(&inner_group);
}
