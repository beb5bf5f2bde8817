#include "core/quirks.h"

#include <dlfcn.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "core/host.h"

#define V QUIRKS_VERSION
#define EVER INT_MAX

struct quirks quirks;

/* The code base that a host is made from. Its binary interface says nothing of that. */
enum lineage {
    LINEAGE_MPICH = 1,
    LINEAGE_MPICH_OVER_UCX = 2, /* with the version of UCX */
    LINEAGE_OPEN_MPI = 4,
    LINEAGE_UNKNOWN = 8 /* It gets the workarounds that are right on any MPI. */
};

/* A quirk holds in these lineages, from one version up to but not including another. */
static const struct {
    size_t field;
    unsigned lineages;
    int from, before;
} table[] = {
#define QUIRK(name) offsetof(struct quirks, name)
    {QUIRK(fatal_handler_only_exits), LINEAGE_MPICH | LINEAGE_UNKNOWN, 0, EVER},
    {QUIRK(cannot_call_null_file_handler), LINEAGE_OPEN_MPI, 0, EVER},
    {QUIRK(objectless_errors_go_to_world), LINEAGE_MPICH, 0, V(4, 1)},
    {QUIRK(objectless_errors_go_to_world), LINEAGE_OPEN_MPI, 0, V(6, 0)},
    {QUIRK(objectless_errors_fall_back_to_world), LINEAGE_MPICH, V(4, 1), EVER},
    {QUIRK(completion_errors_go_to_world), LINEAGE_MPICH, 0, V(4, 1)},
    {QUIRK(finalize_deletes_world_attributes), LINEAGE_MPICH, 0, EVER},
    {QUIRK(truncation_overruns), LINEAGE_OPEN_MPI | LINEAGE_UNKNOWN, 0, EVER},
    {QUIRK(partitions_arrive_early), LINEAGE_OPEN_MPI | LINEAGE_UNKNOWN, 0, EVER},
    {QUIRK(restarted_partitions_complete_early), LINEAGE_OPEN_MPI, 0, EVER},
    {QUIRK(mixed_types_refuse_bytes), LINEAGE_MPICH | LINEAGE_UNKNOWN, 0, EVER},
    {QUIRK(dying_types_are_opaque), LINEAGE_OPEN_MPI, 0, EVER},
    {QUIRK(rget_completes_early), LINEAGE_MPICH | LINEAGE_UNKNOWN, 0, V(4, 1)},
    {QUIRK(fetching_accumulate_overruns), LINEAGE_OPEN_MPI, 0, V(5, 0)},
    {QUIRK(file_collectives_reset_pointer), LINEAGE_MPICH, 0, EVER},
    {QUIRK(repeated_neighbours_misordered), LINEAGE_MPICH, 0, V(5, 0)},
    {QUIRK(repeated_neighbours_misordered), LINEAGE_UNKNOWN, 0, EVER},
    {QUIRK(nonblocking_grid_neighbours_misordered), LINEAGE_OPEN_MPI, 0, EVER},
    {QUIRK(duplication_starts_collectives_late), LINEAGE_OPEN_MPI, 0, EVER},
    {QUIRK(flush_returns_early), LINEAGE_MPICH_OVER_UCX, V(1, 0), V(1, 16)},
    {QUIRK(ucx_gets_plain_calls), LINEAGE_OPEN_MPI, V(5, 0), EVER},
};

/* The first "major.minor" after `marker`, or -1 if the text lacks the marker. */
static int version_after(const char *text, const char *marker)
{
    const char *at = strstr(text, marker);
    if (!at)
        return -1;
    at += strlen(marker);
    char *end;
    long major = strtol(at + strcspn(at, "0123456789"), &end, 10);
    long minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
    return major < 10000 && minor >= 0 && minor < 100 ? (int)V(major, minor) : 0;
}

/* The release of MPICH that the host is or was made from, or -1. */
static int mpich_version(const char *text)
{
    int version = version_after(text, "ANL base"); /* Cray's */
    if (version >= 0)
        return version;
    if (strstr(text, "Intel(R) MPI") || strstr(text, "MVAPICH2"))
        return V(3, 4); /* or older, which makes no difference here */
    version = version_after(text, "MVAPICH Version");
    if (version >= 0)
        return version < V(4, 0) ? V(3, 4) : V(4, 3);
    return version_after(text, "MPICH Version");
}

static void add_quirks(struct quirks *found, enum lineage lineage, int version)
{
    for (size_t row = 0; row < sizeof table / sizeof *table; row++)
        if ((table[row].lineages & lineage) && version >= table[row].from &&
            version < table[row].before)
            *(bool *)((char *)found + table[row].field) = true;
}

struct quirks quirks_of(const char *library_version, int ucx_version)
{
    struct quirks found = {0};
    int mpich = mpich_version(library_version);
    int open_mpi = version_after(library_version, "Open MPI");
    add_quirks(&found, LINEAGE_MPICH, mpich);
    add_quirks(&found, LINEAGE_OPEN_MPI, open_mpi);
    if (mpich >= 0 && strstr(library_version, "ch4:ucx"))
        add_quirks(&found, LINEAGE_MPICH_OVER_UCX, ucx_version);
    if (mpich < 0 && open_mpi < 0)
        add_quirks(&found, LINEAGE_UNKNOWN, 0);
    return found;
}

static int loaded_ucx_version(void)
{
    void *ucp = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (!ucp)
        return 0;
    void (*get_version)(unsigned *, unsigned *, unsigned *) = dlsym(ucp, "ucp_get_version");
    unsigned major = 0, minor = 0, release = 0;
    if (get_version)
        get_version(&major, &minor, &release);
    dlclose(ucp);
    return (int)V(major, minor);
}

/* No version tells this, since it depends on the processor and on the host's settings. */
static bool small_sums_saturate(void)
{
    uint8_t in[64], inout[sizeof in];
    memset(in, 200, sizeof in);
    memset(inout, 200, sizeof in);
    host.Reduce_local(in, inout, sizeof in, MPI_UINT8_T, MPI_SUM);
    return inout[0] == UINT8_MAX;
}

void quirks_start(bool has_world)
{
    /* The running library's limit may be above this build's MPI_MAX_LIBRARY_VERSION_STRING. */
    char text[16384] = "";
    int length;
    host.Get_library_version(text, &length);
    quirks = quirks_of(text, loaded_ucx_version());
    quirks.small_sums_saturate = has_world && small_sums_saturate();
}
