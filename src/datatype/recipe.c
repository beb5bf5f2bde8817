#include "datatype/recipe.h"

#include "core/map.h"
#include "datatype/grow.h"

struct envelope {
    host_count integers, addresses, large_counts, types;
    int combiner;
};

/* A type whose parts are being read. The reader owns the handles from `next` on. */
struct frame {
    struct recipe_step step;
    MPI_Datatype *types;
    size_t next;
};

struct reader {
    struct recipe *recipe;
    struct frame *frames;
    size_t depth, capacity;
    struct map seen; /* handle to step index plus one: a type used twice is read once */
};

static int read_envelope(MPI_Datatype handle, struct envelope *e)
{
    *e = (struct envelope){0};
#ifdef HOST_HAS_Type_get_envelope_c
    TRY(host.Type_get_envelope_c(handle, &e->integers, &e->addresses, &e->large_counts, &e->types,
                                 &e->combiner));
#else
    TRY(host.Type_get_envelope(handle, &e->integers, &e->addresses, &e->types, &e->combiner));
#endif
    if (e->combiner == MPI_COMBINER_F90_REAL || e->combiner == MPI_COMBINER_F90_COMPLEX ||
        e->combiner == MPI_COMBINER_F90_INTEGER)
        e->combiner = MPI_COMBINER_NAMED;
#ifdef HOST_HAS_Type_get_value_index
    if (e->combiner == MPI_COMBINER_VALUE_INDEX)
        e->combiner = MPI_COMBINER_NAMED;
#endif
    return 0;
}

int recipe_is_predefined(MPI_Datatype handle, bool *predefined)
{
    struct envelope envelope;
    TRY(read_envelope(handle, &envelope));
    *predefined = envelope.combiner == MPI_COMBINER_NAMED;
    return 0;
}

/* Gives back a handle that came from MPI_Type_get_contents. */
static void drop_handle(MPI_Datatype handle)
{
    bool predefined = true;
    if (recipe_is_predefined(handle, &predefined) == 0 && !predefined)
        host.Type_free(&handle);
}

/* Addresses and large counts follow the integers, except in the two array constructors. */
static void merge_arguments(const struct envelope *e, const int *integers,
                            const MPI_Aint *addresses, const MPI_Count *large_counts,
                            MPI_Count *arguments)
{
    host_count leading = e->combiner == MPI_COMBINER_SUBARRAY ? 1
                         : e->combiner == MPI_COMBINER_DARRAY ? 3
                                                              : e->integers;
    for (host_count i = 0; i < leading; i++)
        *arguments++ = integers[i];
    for (host_count i = 0; i < e->addresses; i++)
        *arguments++ = addresses[i];
    for (host_count i = 0; i < e->large_counts; i++)
        *arguments++ = large_counts[i];
    for (host_count i = leading; i < e->integers; i++)
        *arguments++ = integers[i];
}

static int read_contents(struct frame *frame, const struct envelope *e)
{
    struct recipe_step *step = &frame->step;
    int *integers = calloc((size_t)e->integers + 1, sizeof *integers);
    MPI_Aint *addresses = calloc((size_t)e->addresses + 1, sizeof *addresses);
    MPI_Count *large_counts = calloc((size_t)e->large_counts + 1, sizeof *large_counts);
    step->arguments =
        calloc((size_t)e->integers + e->addresses + e->large_counts + 1, sizeof *step->arguments);
    step->parts = calloc((size_t)e->types + 1, sizeof *step->parts);
    frame->types = calloc((size_t)e->types + 1, sizeof(MPI_Datatype));
    int error = 0;
    if (!integers || !addresses || !large_counts || !step->arguments || !step->parts ||
        !frame->types)
        error = fail_no_memory();
    else
#ifdef HOST_HAS_Type_get_contents_c
        error = host.Type_get_contents_c(step->handle, e->integers, e->addresses, e->large_counts,
                                         e->types, integers, addresses, large_counts, frame->types);
#else
        error = host.Type_get_contents(step->handle, e->integers, e->addresses, e->types, integers,
                                       addresses, frame->types);
#endif
    if (!error) {
        merge_arguments(e, integers, addresses, large_counts, step->arguments);
        step->part_count = (size_t)e->types;
    }
    free(integers);
    free(addresses);
    free(large_counts);
    return error;
}

static int enter(struct reader *reader, MPI_Datatype handle)
{
    struct envelope envelope;
    MPI_Count lower_bound = 0;
    TRY(grow((void *)&reader->frames, &reader->capacity, reader->depth, sizeof *reader->frames));
    struct frame *frame = &reader->frames[reader->depth++];
    *frame = (struct frame){.step.handle = handle};
    TRY(read_envelope(handle, &envelope));
    TRY(host.Type_size_x(handle, &frame->step.size));
    TRY(host.Type_get_extent_x(handle, &lower_bound, &frame->step.extent));
    frame->step.combiner = envelope.combiner;
    if (envelope.combiner == MPI_COMBINER_NAMED || frame->step.size == 0)
        return 0;
    return read_contents(frame, &envelope);
}

/* Moves the innermost type, whose parts are all known, to the recipe, along with its handle. */
static int leave(struct reader *reader)
{
    struct recipe *recipe = reader->recipe;
    struct frame *frame = &reader->frames[reader->depth - 1];
    TRY(grow((void *)&recipe->steps, &recipe->capacity, recipe->count, sizeof *recipe->steps));
    TRY(map_put(&reader->seen, MAP_KEY(frame->step.handle), (void *)(recipe->count + 1)));
    if (--reader->depth)
        frame[-1].step.parts[frame[-1].next++] = recipe->count;
    recipe->steps[recipe->count++] = frame->step;
    free((void *)frame->types);
    return 0;
}

static int advance(struct reader *reader)
{
    struct frame *frame = &reader->frames[reader->depth - 1];
    if (frame->next == frame->step.part_count)
        return leave(reader);
    MPI_Datatype part = frame->types[frame->next];
    size_t known = (size_t)map_get(&reader->seen, MAP_KEY(part));
    if (!known)
        return enter(reader, part);
    frame->step.parts[frame->next++] = known - 1;
    drop_handle(part);
    return 0;
}

static void free_step(struct recipe_step *step)
{
    free(step->arguments);
    free(step->parts);
}

/* `borrowed` steps at the end hold a handle that is the caller's. */
static void free_steps(struct recipe *recipe, size_t borrowed)
{
    for (size_t i = 0; i < recipe->count; i++) {
        if (i + borrowed < recipe->count)
            drop_handle(recipe->steps[i].handle);
        free_step(&recipe->steps[i]);
    }
    free(recipe->steps);
    *recipe = (struct recipe){0};
}

int recipe_read(MPI_Datatype handle, struct recipe *recipe)
{
    *recipe = (struct recipe){0};
    struct reader reader = {.recipe = recipe};
    int error = enter(&reader, handle);
    while (!error && reader.depth)
        error = advance(&reader);
    while (reader.depth) {
        struct frame *frame = &reader.frames[--reader.depth];
        for (size_t i = frame->next; i < frame->step.part_count; i++)
            drop_handle(frame->types[i]);
        free((void *)frame->types);
        free_step(&frame->step);
    }
    if (error)
        free_steps(recipe, 0);
    free(reader.frames);
    map_clear(&reader.seen, NULL);
    return error;
}

void recipe_free(struct recipe *recipe)
{
    free_steps(recipe, 1);
}
