#include "coll/block_types.h"

#include <stdlib.h>

#include "core/error.h"
#include "datatype/datatype.h"
#include "topology/hierarchy.h"

enum {
    KEPT_SIZES = 8
};

struct block_type_cache {
    struct attachment attachment;
    unsigned next; /* to be replaced */
    struct block_types kept[KEPT_SIZES];
};

static void free_type(MPI_Datatype *type)
{
    if (*type != MPI_DATATYPE_NULL)
        datatype_free(type);
}

static void clear(struct block_types *types)
{
    if (!types->bytes)
        return;
    for (int rail = 0; rail < BALLOT_MOST_RANKS; rail++)
        free_type(&types->rails[rail]);
    free_type(&types->sorted);
    free_type(&types->block);
    types->bytes = 0;
}

static void release(struct attachment *attachment)
{
    for (int index = 0; index < KEPT_SIZES; index++)
        clear(&((struct block_type_cache *)attachment)->kept[index]);
    free(attachment);
}

static int pick_blocks(const int *ranks, int count, MPI_Datatype block, MPI_Datatype *picked)
{
    TRY(host.Type_create_indexed_block(count, 1, ranks, block, picked));
    return host.Type_commit(picked);
}

static int fill(struct block_types *types, const struct node_map *map, size_t bytes)
{
    types->bytes = bytes;
    types->block = types->sorted = MPI_DATATYPE_NULL;
    for (int rail = 0; rail < BALLOT_MOST_RANKS; rail++)
        types->rails[rail] = MPI_DATATYPE_NULL;
    TRY(host.Type_contiguous((int)bytes, MPI_BYTE, &types->block));
    TRY(host.Type_commit(&types->block));
    for (int rail = 0; rail < map->rail_count; rail++)
        TRY(pick_blocks(rank_list(map->rails, rail), rank_list_length(map->rails, rail),
                        types->block, &types->rails[rail]));
    return pick_blocks(map->rails.ranks, map->size, types->block, &types->sorted);
}

int block_types_get(struct communicator *comm, size_t bytes, const struct block_types **types)
{
    struct block_type_cache *cache =
        (struct block_type_cache *)comm->attachments[ATTACHMENT_BLOCK_TYPES];
    if (!cache && !(cache = calloc(1, sizeof *cache)))
        return fail_no_memory();
    cache->attachment.release = release;
    comm->attachments[ATTACHMENT_BLOCK_TYPES] = &cache->attachment;
    for (*types = cache->kept; *types < cache->kept + KEPT_SIZES; ++*types)
        if ((*types)->bytes == bytes)
            return 0;
    struct block_types *oldest = &cache->kept[cache->next++ % KEPT_SIZES];
    clear(oldest);
    int error = fill(oldest, &hierarchy_find(comm)->map, bytes);
    if (error)
        clear(oldest);
    *types = oldest;
    return error;
}
