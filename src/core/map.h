/* A table from MPI handles, or other nonzero words, to pointers. The caller does the locking.
 *
 * It sits on the path of every host-only receive, so it is one flat array: a look-up is a multiply
 * and usually one cache line, and only growth allocates. A zeroed struct is an empty map.
 */
#ifndef GPUMPI_CORE_MAP_H
#define GPUMPI_CORE_MAP_H

#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uintptr_t key;
    void *value; /* NULL in a free slot */
};

struct map {
    struct map_slot *slots;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

/* Handles are integers in MPICH and pointers in Open MPI. */
#define MAP_KEY(handle) ((uintptr_t)(handle))

static inline size_t map_home(const struct map *map, uintptr_t key)
{
    return (size_t)((key * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & (map->capacity - 1);
}

/* The slot that holds `key`, or the free one where it belongs. The map must have capacity. */
static inline struct map_slot *map_probe(const struct map *map, uintptr_t key)
{
    size_t at = map_home(map, key);
    while (map->slots[at].value && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static inline void *map_get(const struct map *map, uintptr_t key)
{
    return map->count ? map_probe(map, key)->value : NULL;
}

/* Makes room, so that the next map_put cannot fail. */
int map_reserve(struct map *map);

/* Adds or replaces. `value` is not NULL. Fails only for lack of memory. */
int map_put(struct map *map, uintptr_t key, void *value);

/* Returns the key's record, or adds a zeroed one from the heap. NULL for lack of memory. */
void *map_record(struct map *map, uintptr_t key, size_t bytes);

/* Returns what was removed, or NULL. */
void *map_remove(struct map *map, uintptr_t key);

/* Calls `release`, unless it is NULL, on each value, and empties the map. */
void map_clear(struct map *map, void (*release)(void *value));

#endif
