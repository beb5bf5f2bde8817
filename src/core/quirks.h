/* The faults and habits of host MPIs that gpumpi works round. They are those of the MPI that is
 * running, which need not be the one that the library was built for, so no code tests a version.
 * Read-only after start-up.
 *
 * To add one, give it a field here and a row in the table of quirks.c.
 */
#ifndef GPUMPI_CORE_QUIRKS_H
#define GPUMPI_CORE_QUIRKS_H

#include <stdbool.h>

struct quirks {
    /* Asked to run a fatal handler, it ends only this process. If that is the only one on its node,
     * the launcher leaves the other nodes' ranks waiting for it. */
    bool fatal_handler_only_exits;
    /* It has no way to run the handler of MPI_FILE_NULL, and takes the attempt for an error. */
    bool cannot_call_null_file_handler;
    /* Errors that belong to no object go to MPI_COMM_WORLD, as before MPI 4. */
    bool objectless_errors_go_to_world;
    /* They go there unless MPI_COMM_SELF has been given a handler. */
    bool objectless_errors_fall_back_to_world;
    /* The errors of MPI_Test and MPI_Wait go to MPI_COMM_WORLD, not the request's communicator. */
    bool completion_errors_go_to_world;
    /* MPI_Finalize deletes the attributes of MPI_COMM_WORLD too, after those of MPI_COMM_SELF and
     * while MPI still works. */
    bool finalize_deletes_world_attributes;
    /* It copies the whole of a long message into a contiguous buffer however short. It does check a
     * buffer that has a gap. */
    bool truncation_overruns;
    /* The request of an MPI_Rget from a target type with gaps completes before the data has come.
     */
    bool rget_completes_early;
    /* An MPI_Get_accumulate whose target type has gaps writes outside the target's memory. */
    bool fetching_accumulate_overruns;
    /* Advancing a nonblocking file collective sets the individual file pointer back, under no lock.
     * A collective with an offset is the same to it as one without, so each rank may make either.
     */
    bool file_collectives_reset_pointer;
    /* A fence or a flush of all targets can return while a large Put still reads its buffer, or a
     * Get still fills it. The requests of Rput and Rget are reliable, and allowed in any epoch. */
    bool flush_returns_early;
    /* Where a rank is a neighbour several times, some neighbourhood Alltoalls pair its blocks in
     * another order than MPI says: in any form, or in the nonblocking ones on a Cartesian grid. */
    bool repeated_neighbours_misordered, nonblocking_grid_neighbours_misordered;
    /* MPI_Comm_idup starts collectives on the parent when the host is next polled. The program's
     * own nonblocking ones match those unless all ranks start theirs at the same point. */
    bool duplication_starts_collectives_late;
    /* A partition can arrive while others are not yet ready, so a program may wait for that. */
    bool partitions_arrive_early;
    /* A restarted partitioned send completes if it is advanced before its partitions are ready. */
    bool restarted_partitions_complete_early;
    /* A receive whose type mixes members fails as truncated if bytes are sent to it in several
     * packets. */
    bool mixed_types_refuse_bytes;
    /* A datatype's constructors cannot be read back from inside its delete callbacks. */
    bool dying_types_are_opaque;
    /* Over UCX, it has been seen to be right with device memory in plain sends and receives. */
    bool ucx_gets_plain_calls;
    /* On this processor its vectorised MPI_SUM saturates integers of 8 and 16 bits. */
    bool small_sums_saturate;
};

extern struct quirks quirks;

/* Fills `quirks`. Call once the host's MPI_Init, or without `has_world` its MPI_Session_init, has
 * succeeded. Local. */
void quirks_start(bool has_world);

/* What the table says of a host, from its MPI_Get_library_version and the version of the UCX that
 * is loaded, or 0 if none is. */
#define QUIRKS_VERSION(major, minor) ((major)*100 + (minor))
struct quirks quirks_of(const char *library_version, int ucx_version);

#endif
