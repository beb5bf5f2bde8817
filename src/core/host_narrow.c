#include "core/host_narrow.h"

#include "core/error.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#include "core/host_narrow_table.h"

/* These two have more parameters than their int forms. Such a host has no large counts to list. */
#ifdef HOST_HAS_Type_get_envelope_c
static int narrow_Type_get_envelope_c(MPI_Datatype type, MPI_Count *integers, MPI_Count *addresses,
                                      MPI_Count *large_counts, MPI_Count *types, int *combiner)
{
    int counts[3];
    TRY(host.Type_get_envelope(type, &counts[0], &counts[1], &counts[2], combiner));
    *integers = counts[0];
    *addresses = counts[1];
    *large_counts = 0;
    *types = counts[2];
    return 0;
}

static int narrow_Type_get_contents_c(MPI_Datatype type, MPI_Count integer_count,
                                      MPI_Count address_count, MPI_Count large_count,
                                      MPI_Count type_count, int *integers, MPI_Aint *addresses,
                                      /* NOLINTNEXTLINE(readability-non-const-parameter) */
                                      MPI_Count *large_counts, MPI_Datatype *types)
{
    (void)large_count;
    (void)large_counts;
    return host.Type_get_contents(type, (int)integer_count, (int)address_count, (int)type_count,
                                  integers, addresses, types);
}
#endif

#define NARROW_IF_LACKING(field) host.field = HOST_HAS(field) ? host.field : narrow_##field;

void host_narrow_lacking(void)
{
    HOST_NARROWED(NARROW_IF_LACKING)
#ifdef HOST_HAS_Type_get_envelope_c
    NARROW_IF_LACKING(Type_get_envelope_c)
    NARROW_IF_LACKING(Type_get_contents_c)
#endif
}
