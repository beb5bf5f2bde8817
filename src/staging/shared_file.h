/* The file behind staging/shared.h, for that module's own sources. It is sparse, and holds a header
 * and then one part for each rank: slabs for records, followed by larger slabs for payloads. A slab
 * is backed and pinned as a whole, and no block spans two.
 */
#ifndef GPUMPI_STAGING_SHARED_FILE_H
#define GPUMPI_STAGING_SHARED_FILE_H

#include "staging/shared.h"

enum {
    SHARED_RECORD_SLABS = 256, /* for each rank, unless `ulimit -f` or `-v` allows fewer */
    SHARED_PAYLOAD_SLABS = 16
};

/* A payload slab's word. Its pages may be given back only once no process has them pinned, or that
 * process's GPU would go on using the old ones. So the owner marks it as retiring, and each process
 * that counts as a user unpins it and counts itself out. */
enum {
    SLAB_USER = 1,
    SLAB_UNPINNER = 1 << 15, /* a user that is unpinning it now, so that it must stay retiring */
    SLAB_RETIRING = 1 << 30
};

struct shared_file {
    char *at; /* NULL if there is none */
    size_t header_bytes, part_bytes;
    size_t record_slabs, payload_slabs;
};

extern struct shared_file shared_file;

/* Collective over job.node. Returns `board_bytes` of zeroes in the header, or NULL. */
void *shared_file_open(size_t board_bytes);

/* The first of a rank's slabs of either kind. */
char *shared_file_records(int node_rank);
char *shared_file_payloads(int node_rank);

/* The word of the payload slab around an address, or NULL in a record. */
atomic_uint *shared_file_slab_word(const void *at);

/* Backs a slab, unless that would crowd /dev/shm. Touching one that is not backed can raise SIGBUS.
 */
bool shared_file_back(char *slab, size_t bytes);
void shared_file_unback(char *slab, size_t bytes);

/* Whether gpumpi holds enough of /dev/shm that others might miss it. */
bool shared_file_is_crowding(void);

/* Unpins every retiring slab that this process has pinned, where that need not wait. */
void shared_unpin_retiring(enum patience patience);
void shared_unpin_all(void);

#endif
