#include "core/map.h"

#include <stdlib.h>

#include "core/error.h"

int map_reserve(struct map *map)
{
    if (2 * (map->count + 1) <= map->capacity)
        return 0;
    struct map larger = {.capacity = map->capacity ? 2 * map->capacity : 16, .count = map->count};
    larger.slots = calloc(larger.capacity, sizeof *larger.slots);
    if (!larger.slots)
        return fail_no_memory();
    for (size_t at = 0; at < map->capacity; at++)
        if (map->slots[at].value)
            *map_probe(&larger, map->slots[at].key) = map->slots[at];
    free(map->slots);
    *map = larger;
    return 0;
}

int map_put(struct map *map, uintptr_t key, void *value)
{
    TRY(map_reserve(map));
    struct map_slot *slot = map_probe(map, key);
    map->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return 0;
}

void *map_record(struct map *map, uintptr_t key, size_t bytes)
{
    void *record = map_get(map, key);
    if (record)
        return record;
    record = calloc(1, bytes);
    if (record && map_put(map, key, record) == 0)
        return record;
    free(record);
    return NULL;
}

void *map_remove(struct map *map, uintptr_t key)
{
    if (!map->count)
        return NULL;
    struct map_slot *slot = map_probe(map, key);
    void *value = slot->value;
    if (!value)
        return NULL;

    /* Close the hole with each later entry whose probe sequence passes through it. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(slot - map->slots);
    for (size_t at = (hole + 1) & mask; map->slots[at].value; at = (at + 1) & mask) {
        if (((at - map_home(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = NULL;
    map->count--;
    return value;
}

void map_clear(struct map *map, void (*release)(void *value))
{
    struct map old = *map;
    *map = (struct map){0};
    for (size_t at = 0; release && at < old.capacity; at++)
        if (old.slots[at].value)
            release(old.slots[at].value);
    free(old.slots);
}
