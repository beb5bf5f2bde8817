#include "program.h"

static uint64_t state;

void draw_from(uint64_t seed)
{
    state = seed << 32;
}

int draw(int choices)
{
    uint64_t mixed = ++state;
    for (int round = 0; round < 3; round++)
        mixed = (mixed ^ mixed >> 31) * 0x9E3779B97F4A7C15U;
    return (int)((mixed >> 32) % (uint64_t)choices);
}

bool chance(int percent)
{
    return draw(100) < percent;
}

/* Mostly small, so that many operations fit in a run, and mostly at or beside a threshold. */
size_t draw_size(void)
{
    static const int small[] = {12, 352, 352, 512, 4 << 10, 8 << 10, 16 << 10};
    static const int large[] = {32 << 10, 64 << 10, 256 << 10, 256 << 10, 1 << 20, 2 << 20};
    static const int steps[] = {0, 0, 0, 1, -1, 12, -12};
    int size = chance(90) ? small[draw(LENGTH(small))] : large[draw(LENGTH(large))];
    return chance(70) ? size + steps[draw(LENGTH(steps))] : draw(2 * size);
}

enum mem_kind draw_kind(void)
{
    if (chance(20))
        return MEM_PINNED + draw(MEM_KINDS - MEM_PINNED);
    return chance(65) ? MEM_DEVICE : MEM_HOST;
}

enum mem_kind draw_own_kind(void)
{
    bool all_on_device = chance(50);
    enum mem_kind own = MEM_DEVICE;
    for (int rank = 0; !all_on_device && rank < test_ranks; rank++) {
        enum mem_kind kind = draw_kind();
        if (rank == test_rank)
            own = kind;
    }
    return own;
}

struct shape draw_shape_like(struct shape shape, int spare)
{
    shape.elements += spare;
    shape.layout = chance(60) ? LAYOUT_PLAIN : LAYOUT_BLOCKS + draw(2);
    /* Host MPIs are slow on very many blocks. */
    shape.block = 1 + shape.elements / 4000 + (chance(50) ? 0 : draw(40));
    shape.gap = draw(4);
    return shape;
}

struct shape draw_shape(size_t bytes)
{
    static const size_t element_sizes[ELEMENTS] = {1, 4, 8, 12};
    struct shape shape = {.element = draw(ELEMENTS)};
    shape.elements = (int)(bytes / element_sizes[shape.element]);
    return draw_shape_like(shape, 0);
}
