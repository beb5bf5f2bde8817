#include "staging/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    NAME_BYTES = 48
};

bool segment_commit(const struct segment *segment, size_t offset, size_t bytes)
{
    int error = EINTR;
    while (bytes && error == EINTR)
        error = posix_fallocate(segment->file, (off_t)offset, (off_t)bytes);
    return bytes == 0 || error == 0;
}

/* Leaves `name` empty on failure. The name is random, so that two jobs on a node cannot meet. */
static void create(struct segment *segment, char *name, size_t committed)
{
    uint64_t random[2];
    struct rlimit limit;
    /* A file that grew past this limit would raise SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || segment->bytes > limit.rlim_cur ||
        getentropy(random, sizeof random) != 0)
        return;
    snprintf(name, NAME_BYTES, "/gpumpi-%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    segment->file = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    if (segment->file >= 0 && ftruncate(segment->file, (off_t)segment->bytes) == 0 &&
        segment_commit(segment, 0, committed))
        return;
    if (segment->file >= 0)
        shm_unlink(name);
    name[0] = '\0';
}

bool segment_open(struct segment *segment, MPI_Comm comm, size_t bytes, size_t committed)
{
    int rank;
    char name[NAME_BYTES] = "";
    *segment = (struct segment){.bytes = bytes, .file = -1};
    host.Comm_rank(comm, &rank);

    /* The name must exist for as short a time as can be, so wait for everyone before making it. */
    host.Barrier(comm);
    if (rank == 0)
        create(segment, name, committed);
    host.Bcast(name, sizeof name, MPI_CHAR, 0, comm);
    if (rank != 0 && name[0])
        segment->file = shm_open(name, O_RDWR, 0);
    if (segment->file >= 0 && name[0]) {
        char *at = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, segment->file, 0);
        segment->at = at == MAP_FAILED ? NULL : at;
    }

    int everywhere = segment->at != NULL;
    host.Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, comm);
    /* Every rank unlinks, so that none returns while the name still exists. */
    if (name[0])
        shm_unlink(name);
    if (!everywhere)
        segment_close(segment);
    return everywhere;
}

void segment_close(struct segment *segment)
{
    if (segment->at)
        munmap(segment->at, segment->bytes);
    if (segment->bytes && segment->file >= 0)
        close(segment->file);
    *segment = (struct segment){.file = -1};
}
