#include "rma/relocate.h"

#include <limits.h>

#include "core/sizes.h"
#include "datatype/footprint.h"
#include "datatype/grow.h"

enum {
    MOST_AT_ONCE = 1 << 30 /* bytes, so that a block's length fits an int */
};

static size_t covered_by_one(const struct relocation *relocation)
{
    return (size_t)relocation->element->true_extent;
}

size_t relocation_reach(const struct relocation *relocation, struct byte_range part,
                        struct byte_range range)
{
    struct byte_range common = byte_range_overlap(part, range);
    size_t one = covered_by_one(relocation);
    return common.first == part.first ? common.bytes / one * one : 0;
}

static int add_block(struct relocated_blocks *blocks, MPI_Aint address, size_t length)
{
    if (blocks->count == INT_MAX)
        return fail(MPI_ERR_COUNT, "count: the data has too many blocks; access less at a time");
    TRY(grow((void *)&blocks->lengths, &blocks->length_capacity, blocks->count, sizeof(int)));
    TRY(grow((void *)&blocks->addresses, &blocks->address_capacity, blocks->count,
             sizeof(MPI_Aint)));
    blocks->lengths[blocks->count] = (int)length;
    blocks->addresses[blocks->count++] = address;
    return 0;
}

/* `*packed` is where the next element starts. An element with padding may go on in the next run. */
static int place_run(const struct relocation *relocation, struct byte_range run, size_t run_packed,
                     size_t *packed, struct relocated_blocks *blocks)
{
    size_t size = relocation->element->size, one = covered_by_one(relocation);
    size_t most = elements_are_padded(relocation->element) ? 1 : MOST_AT_ONCE / size;
    size_t end = smaller(run_packed + run.bytes, relocation->bytes);
    while (*packed < end) {
        size_t elements = smaller((end - *packed + size - 1) / size, most);
        struct byte_range part = {run.first + (MPI_Aint)(*packed - run_packed), elements * one};
        if (relocation->place)
            TRY(relocation->place(relocation, *packed, &part));
        TRY(add_block(blocks, part.first, part.bytes / one));
        *packed += part.bytes / one * size;
    }
    return 0;
}

int relocation_list(const struct relocation *relocation, struct relocated_blocks *blocks)
{
    struct footprint footprint;
    struct rows rows;
    size_t walked = 0, packed = 0;
    TRY(footprint_find(relocation->type, relocation->count, &footprint));
    while (packed < relocation->bytes && cursor_next(&footprint.cursor, &rows)) {
        struct byte_range run = {relocation->address + rows.displacement, rows.bytes};
        for (size_t row = 0; row < rows.count; row++, run.first += rows.pitch, walked += run.bytes)
            TRY(place_run(relocation, run, walked, &packed, blocks));
    }
    return 0;
}

void relocated_blocks_free(struct relocated_blocks *blocks)
{
    free(blocks->lengths);
    free(blocks->addresses);
}

static int describe(struct relocated_blocks *blocks, const struct datatype *element,
                    MPI_Aint *lowest, struct datatype **type)
{
    MPI_Datatype handle;
    *lowest = PTRDIFF_MAX;
    for (size_t index = 0; index < blocks->count; index++)
        *lowest = blocks->addresses[index] < *lowest ? blocks->addresses[index] : *lowest;
    for (size_t index = 0; index < blocks->count; index++)
        blocks->addresses[index] -= *lowest;
    TRY(host.Type_create_hindexed((int)blocks->count, blocks->lengths, blocks->addresses,
                                  element->handle, &handle));
    int error = host.Type_commit(&handle);
    if (!error)
        error = datatype_get(handle, type);
    datatype_free(&handle);
    return error;
}

int relocate(const struct relocation *relocation, MPI_Aint *address, struct datatype **type)
{
    struct relocated_blocks blocks = {0};
    int error = relocation_list(relocation, &blocks);
    if (!error)
        error = describe(&blocks, relocation->element, address, type);
    relocated_blocks_free(&blocks);
    return error;
}
