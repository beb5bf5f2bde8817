#include "datatype/signature.h"

#include <limits.h>

#include "datatype/grow.h"

/* How many of its part `index` the step holds. */
static MPI_Count copies_of_part(const struct recipe *recipe, const struct recipe_step *step,
                                size_t index)
{
    MPI_Count part_size = recipe->steps[step->parts[index]].size;
    if (part_size == 0)
        return 0;
    return step->combiner == MPI_COMBINER_STRUCT ? step->arguments[1 + index]
                                                 : step->size / part_size;
}

MPI_Datatype signature_element(const struct recipe *recipe)
{
    MPI_Datatype element = MPI_DATATYPE_NULL;
    bool *used = calloc(recipe->count, sizeof *used);
    if (!used)
        return MPI_DATATYPE_NULL;
    used[recipe->count - 1] = true;
    for (size_t i = recipe->count; i-- > 0;) {
        const struct recipe_step *step = &recipe->steps[i];
        if (!used[i] || step->size == 0)
            continue;
        for (size_t part = 0; part < step->part_count; part++)
            used[step->parts[part]] |= copies_of_part(recipe, step, part) > 0;
        if (step->combiner != MPI_COMBINER_NAMED)
            continue;
        /* Each predefined type is one step. */
        if (element != MPI_DATATYPE_NULL) {
            element = MPI_DATATYPE_NULL;
            break;
        }
        element = step->handle;
    }
    free(used);
    return element;
}

/* Some copies of a gapless type. */
struct series {
    MPI_Datatype type;
    MPI_Count size;
    MPI_Count copies;
};

/* The types made on the way, which the result keeps alive by itself. */
struct workshop {
    MPI_Datatype *made;
    size_t count, capacity;
};

static int make_room(struct workshop *shop)
{
    return grow((void *)&shop->made, &shop->capacity, shop->count, sizeof(MPI_Datatype));
}

static int resize(struct workshop *shop, MPI_Datatype *type, MPI_Count size)
{
    TRY(make_room(shop));
    TRY(host.Type_create_resized(*type, 0, (MPI_Aint)size, &shop->made[shop->count]));
    *type = shop->made[shop->count++];
    return 0;
}

struct members {
    int count;
    int *lengths;
    MPI_Aint *displacements;
    MPI_Datatype *types;
    MPI_Count size;
};

static void add_member(struct members *members, MPI_Datatype type, MPI_Count size, MPI_Count copies)
{
    members->lengths[members->count] = (int)copies;
    members->displacements[members->count] = (MPI_Aint)members->size;
    members->types[members->count++] = type;
    members->size += size * copies;
}

/* Takes two members if the count does not fit an int. */
static int add_series(struct workshop *shop, struct members *members, struct series series)
{
    if (series.copies > INT_MAX) {
        TRY(make_room(shop));
        TRY(host.Type_contiguous(INT_MAX, series.type, &shop->made[shop->count]));
        add_member(members, shop->made[shop->count++], series.size * INT_MAX,
                   series.copies / INT_MAX);
        series.copies %= INT_MAX;
    }
    if (series.copies)
        add_member(members, series.type, series.size, series.copies);
    return 0;
}

static int join_members(struct workshop *shop, struct members *members, const struct series *series,
                        size_t count, MPI_Datatype *type)
{
    for (size_t i = 0; i < count; i++)
        TRY(add_series(shop, members, series[i]));
    TRY(make_room(shop));
    TRY(host.Type_create_struct(members->count, members->lengths, members->displacements,
                                members->types, &shop->made[shop->count]));
    *type = shop->made[shop->count++];
    return resize(shop, type, members->size);
}

/* Makes the type that holds the series one after another. */
static int join(struct workshop *shop, const struct series *series, size_t count,
                struct series *joined)
{
    struct members members = {.lengths = calloc(2 * count, sizeof(int)),
                              .displacements = calloc(2 * count, sizeof(MPI_Aint)),
                              .types = calloc(2 * count, sizeof(MPI_Datatype))};
    int error = members.lengths && members.displacements && members.types
                    ? join_members(shop, &members, series, count, &joined->type)
                    : fail_no_memory();
    joined->size = members.size;
    joined->copies = 1;
    free(members.lengths);
    free(members.displacements);
    free((void *)members.types);
    return error;
}

static int squeeze_predefined(struct workshop *shop, const struct recipe_step *step,
                              struct series *result)
{
    *result = (struct series){step->handle, step->size, 1};
    if (step->handle == MPI_SHORT_INT) {
        struct series pair[] = {{MPI_SHORT, sizeof(short), 1}, {MPI_INT, sizeof(int), 1}};
        return join(shop, pair, 2, result);
    }
    return step->extent == step->size ? 0 : resize(shop, &result->type, step->size);
}

/* Neighbouring parts of one type merge, so a type with a single element needs no nesting. */
static int squeeze_derived(struct workshop *shop, const struct recipe *recipe,
                           const struct recipe_step *step, const struct series *done,
                           struct series *result)
{
    struct series *parts = calloc(step->part_count, sizeof *parts);
    size_t count = 0;
    if (!parts)
        return fail_no_memory();
    for (size_t i = 0; i < step->part_count; i++) {
        struct series part = done[step->parts[i]];
        part.copies *= copies_of_part(recipe, step, i);
        if (count && parts[count - 1].type == part.type)
            parts[count - 1].copies += part.copies;
        else if (part.copies)
            parts[count++] = part;
    }
    *result = parts[0];
    int error = count > 1 ? join(shop, parts, count, result) : 0;
    free(parts);
    return error;
}

static int squeeze(struct workshop *shop, const struct recipe *recipe, struct series *done)
{
    struct series whole;
    for (size_t i = 0; i < recipe->count; i++) {
        const struct recipe_step *step = &recipe->steps[i];
        if (step->size == 0)
            done[i] = (struct series){MPI_BYTE, 1, 0};
        else if (step->combiner == MPI_COMBINER_NAMED)
            TRY(squeeze_predefined(shop, step, &done[i]));
        else
            TRY(squeeze_derived(shop, recipe, step, done, &done[i]));
    }
    TRY(join(shop, &done[recipe->count - 1], 1, &whole));
    return host.Type_commit(&shop->made[shop->count - 1]);
}

int signature_gapless(const struct recipe *recipe, MPI_Datatype *gapless)
{
    struct workshop shop = {0};
    struct series *done = calloc(recipe->count, sizeof *done);
    int error = done ? squeeze(&shop, recipe, done) : fail_no_memory();
    if (!error)
        *gapless = shop.made[--shop.count];
    while (shop.count)
        host.Type_free(&shop.made[--shop.count]);
    free((void *)shop.made);
    free(done);
    return error;
}
