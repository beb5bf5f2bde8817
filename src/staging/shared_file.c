#include "staging/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "core/job.h"
#include "core/sizes.h"
#include "topology/node_descriptor.h"

/* Of /dev/shm, the node's ranks together take at most a third, and give back what is idle once they
 * hold a sixteenth. A payload leaves a quarter of it free and a record a sixteenth, but no more
 * than these shares of a GiB. */
enum {
    SHARE_TAKEN = 3,
    SHARE_UNNOTICED = 16,
    SHARE_LEFT_BY_PAYLOADS = 4,
    SHARE_LEFT_BY_RECORDS = 16,
    SHARE_OF_ADDRESS_SPACE = 16,
    NAME_BYTES = 48
};

#define AMPLE_BYTES ((size_t)1 << 30)

struct shared_header {
    _Alignas(64) atomic_size_t backed;
    _Alignas(64) atomic_uint news;
    _Alignas(64) atomic_uint slab_words[];
};

struct shared_file shared_file;

static const atomic_uint no_news;
const atomic_uint *shared_news_word = &no_news;

static int descriptor = -1;
static size_t capacity; /* of /dev/shm */

static struct shared_header *header(void)
{
    return (struct shared_header *)shared_file.at;
}

static size_t soft_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : 0;
}

/* Records get a fifth of a part that has to be small, and whatever is too little for a payload. */
static void divide(size_t allowed)
{
    struct shared_file *file = &shared_file;
    size_t part =
        (larger(allowed, file->header_bytes) - file->header_bytes) / (size_t)job.node_size;
    file->payload_slabs = smaller(SHARED_PAYLOAD_SLABS, (part - part / 5) / SHARED_LARGEST_PAYLOAD);
    size_t payload_bytes = file->payload_slabs * SHARED_LARGEST_PAYLOAD;
    file->record_slabs =
        smaller(SHARED_RECORD_SLABS, (part - payload_bytes) / SHARED_LARGEST_RECORD);
    file->part_bytes = file->record_slabs * SHARED_LARGEST_RECORD + payload_bytes;
}

/* A tmpfs without a limit says that it has no blocks. */
static void measure(size_t *total, size_t *available)
{
    struct statvfs facts;
    bool limited = fstatvfs(descriptor, &facts) == 0 && facts.f_blocks > 0;
    *total = limited ? facts.f_blocks * facts.f_frsize : SIZE_MAX;
    *available = limited ? facts.f_bavail * facts.f_frsize : SIZE_MAX;
}

static bool reserve(size_t offset, size_t bytes)
{
    int error = EINTR;
    while (error == EINTR)
        error = posix_fallocate(descriptor, (off_t)offset, (off_t)bytes);
    return error == 0;
}

/* A file that never has a name goes with the job, however that ends. */
static int open_nameless(void)
{
    return node_share_descriptor(
        job.node_rank == 0 ? open("/dev/shm", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600) : -1);
}

/* The name is random, so that two jobs on a node cannot meet, and is gone on return. */
static int open_by_name(void)
{
    char name[NAME_BYTES] = "";
    uint64_t random[2];
    int opened = -1;
    if (job.node_rank == 0 && getentropy(random, sizeof random) == 0) {
        snprintf(name, sizeof name, "/gpumpi-%016" PRIx64 "%016" PRIx64, random[0], random[1]);
        if ((opened = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600)) < 0)
            name[0] = '\0';
    }
    host.Bcast(name, sizeof name, MPI_CHAR, 0, job.node);
    if (!name[0])
        return -1;
    if (job.node_rank != 0)
        opened = shm_open(name, O_RDWR, 0);
    host.Barrier(job.node);
    /* Every rank unlinks, so that none returns while the name still exists. */
    shm_unlink(name);
    return opened;
}

static char *map_on_every_rank(size_t bytes, size_t backed)
{
    char *at = MAP_FAILED;
    if ((descriptor = open_nameless()) < 0)
        descriptor = open_by_name();
    if (descriptor >= 0 &&
        (job.node_rank != 0 || (ftruncate(descriptor, (off_t)bytes) == 0 && reserve(0, backed))))
        at = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);

    int everywhere = at != MAP_FAILED;
    host.Allreduce(MPI_IN_PLACE, &everywhere, 1, MPI_INT, MPI_LAND, job.node);
    if (everywhere)
        return at;
    if (at != MAP_FAILED)
        munmap(at, bytes);
    if (descriptor >= 0)
        close(descriptor);
    return NULL;
}

void *shared_file_open(size_t board_bytes)
{
    size_t words = (size_t)job.node_size * SHARED_PAYLOAD_SLABS;
    size_t board = sizeof(struct shared_header) + words * sizeof(atomic_uint);
    size_t used = board + board_bytes;
    shared_file.header_bytes = ((used - 1) / SHARED_LARGEST_RECORD + 1) * SHARED_LARGEST_RECORD;

    /* A larger file would raise SIGXFSZ. The type is signed since some host MPIs compare it so. */
    size_t own = smaller(soft_limit(RLIMIT_FSIZE), soft_limit(RLIMIT_AS) / SHARE_OF_ADDRESS_SPACE);
    int64_t allowed = (int64_t)own;
    host.Allreduce(MPI_IN_PLACE, &allowed, 1, MPI_INT64_T, MPI_MIN, job.node);
    divide((size_t)allowed);
    size_t bytes = shared_file.header_bytes + (size_t)job.node_size * shared_file.part_bytes;
    if (bytes > (size_t)allowed || !(shared_file.at = map_on_every_rank(bytes, used)))
        return NULL;

    size_t available;
    measure(&capacity, &available);
    /* A core dump would back every page. */
    madvise(shared_file.at, bytes, MADV_DONTDUMP);
    shared_news_word = &header()->news;
    return shared_file.at + board;
}

char *shared_file_records(int node_rank)
{
    return shared_file.at + shared_file.header_bytes + (size_t)node_rank * shared_file.part_bytes;
}

char *shared_file_payloads(int node_rank)
{
    return shared_file_records(node_rank) + shared_file.record_slabs * SHARED_LARGEST_RECORD;
}

atomic_uint *shared_file_slab_word(const void *at)
{
    ptrdiff_t offset = (const char *)at - shared_file_records(0);
    if (offset < 0)
        return NULL;
    size_t owner = (size_t)offset / shared_file.part_bytes;
    offset = (const char *)at - shared_file_payloads((int)owner);
    if (offset < 0)
        return NULL;
    return &header()->slab_words[owner * SHARED_PAYLOAD_SLABS + offset / SHARED_LARGEST_PAYLOAD];
}

static bool leaves_room(size_t bytes)
{
    size_t total;
    size_t available;
    measure(&total, &available);
    size_t share = bytes > SHARED_LARGEST_RECORD ? SHARE_LEFT_BY_PAYLOADS : SHARE_LEFT_BY_RECORDS;
    return available >= bytes + smaller(total, AMPLE_BYTES) / share;
}

/* Records are small and cannot be done without, so they may pass gpumpi's share. */
bool shared_file_back(char *slab, size_t bytes)
{
    size_t backed = atomic_fetch_add(&header()->backed, bytes) + bytes;
    if ((bytes <= SHARED_LARGEST_RECORD || backed <= capacity / SHARE_TAKEN) &&
        leaves_room(bytes) && reserve(shared_name(slab), bytes))
        return true;
    header()->backed -= bytes;
    return false;
}

void shared_file_unback(char *slab, size_t bytes)
{
    fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)shared_name(slab),
              (off_t)bytes);
    header()->backed -= bytes;
}

bool shared_file_is_crowding(void)
{
    return shared_file.at && header()->backed > capacity / SHARE_UNNOTICED;
}

uint64_t shared_name(const void *at)
{
    return (uint64_t)((const char *)at - shared_file.at);
}

void *shared_find(uint64_t name)
{
    return shared_file.at + name;
}

void shared_post_news(void)
{
    header()->news++;
}
