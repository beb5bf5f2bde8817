#include "rma/split.h"

#include <stdlib.h>

#include "pipeline/one_shot.h"
#include "pipeline/progress.h"
#include "rma/operands.h"
#include "rma/relocate.h"

enum {
    TARGET_SIDE = RMA_ROLES,
    SIDES
};

enum {
    MOST_UNFINISHED = 16384 /* pieces with a request; MPICH aborts at 262,144 requests */
};

/* What is left of a buffer, or of the target. */
struct split_side {
    struct relocated_blocks blocks;
    size_t next;
};

struct split {
    const struct window *window;
    const struct rma_access *access;
    struct datatype *element;
    size_t target_bytes;
    struct byte_range range; /* of the target */
    struct region region;    /* the latest that was found */
    bool was_cut;            /* The next part is the rest of a block that left that region. */
    struct split_side sides[SIDES];
};

/* The program's request, which completes when those of all the pieces have. */
struct split_request {
    struct one_shot shot;
    MPI_Request *pieces; /* each the host's, or a driven one */
    size_t started, finished;
    int error;
};

static atomic_int unfinished;

static int refuse(const struct rma_target *target)
{
    return fail(MPI_ERR_RMA_RANGE,
                "target_disp: %lld items at address %#llx reach outside the device memory that "
                "rank %d has attached there; check the address, the count and the datatype",
                (long long)target->count, (unsigned long long)target->displacement, target->rank);
}

/* Data that lies in a region's allocation is not host memory. */
static bool touches_allocation(const struct region *region, struct byte_range part)
{
    return byte_range_overlap(region->allocation, part).bytes != 0;
}

static int cut_at_region(const struct relocation *relocation, size_t packed,
                         struct byte_range *part)
{
    struct split *split = relocation->user;
    const struct rma_target *target = &split->access->target;
    (void)packed;
    if (!relocation_reach(relocation, *part, split->region.range)) {
        struct region next;
        TRY(window_find_region(split->window, target->rank,
                               byte_range_from(split->range, part->first), &next));
        if (!touches_allocation(&next, *part))
            return split->was_cut || touches_allocation(&split->region, *part) ? refuse(target) : 0;
        split->region = next;
    }
    size_t reach = relocation_reach(relocation, *part, split->region.range);
    split->was_cut = reach < part->bytes;
    part->bytes = reach;
    return part->bytes ? 0 : refuse(target);
}

static int find_element(const struct split *split, struct datatype *type, struct datatype **element)
{
    bool copies = split->access->verb == RMA_PUT || split->access->verb == RMA_GET;
    return copies ? datatype_get(MPI_BYTE, element) : elements_type(type, element);
}

static int list_target(struct split *split, struct datatype *type)
{
    const struct rma_target *target = &split->access->target;
    TRY(find_element(split, type, &split->element));
    if (!split->element)
        return fail(MPI_ERR_TYPE, "target_datatype: it mixes predefined types; accumulate each "
                                  "type with a call of its own");
    TRY(elements_locate(type, target->count, target->displacement, &split->range));
    split->target_bytes = (size_t)target->count * type->size;
    return relocation_list(&(struct relocation){.type = type,
                                                .count = target->count,
                                                .address = target->displacement,
                                                .bytes = split->target_bytes,
                                                .element = split->element,
                                                .place = cut_at_region,
                                                .user = split},
                           &split->sides[TARGET_SIDE].blocks);
}

static int list_buffer(struct split *split, enum rma_role role, struct datatype *type)
{
    const struct rma_buffer *buffer = &split->access->buffers[role];
    size_t bytes = type && buffer->count > 0 ? (size_t)buffer->count * type->size : 0;
    struct datatype *element;
    if (role == RMA_RESULT ? bytes < split->target_bytes : bytes > split->target_bytes)
        return fail(MPI_ERR_TRUNCATE,
                    "%s: it has %zu bytes, but target_count describes %zu; make the counts and "
                    "types match",
                    buffer->name, bytes, split->target_bytes);
    if (!bytes)
        return 0;
    TRY(find_element(split, type, &element));
    if (element != split->element)
        return fail(MPI_ERR_TYPE, "%s: its predefined type is not the target's; make them match",
                    buffer->name);
    return relocation_list(&(struct relocation){.type = type,
                                                .count = buffer->count,
                                                .address = (MPI_Aint)buffer->at,
                                                .bytes = smaller(bytes, split->target_bytes),
                                                .element = element},
                           &split->sides[role].blocks);
}

static int list_sides(struct split *split)
{
    const struct rma_access *access = split->access;
    struct datatype *type;
    TRY(datatype_get(access->target.type, &type));
    int error = list_target(split, type);
    datatype_release(type);
    for (int role = 0; role < RMA_ROLES && !error; role++) {
        if (!operand_is_used(access, role))
            continue;
        TRY(datatype_get(access->buffers[role].type, &type));
        error = list_buffer(split, role, type);
        datatype_release(type);
    }
    return error;
}

static bool has_more(const struct split_side *side)
{
    return side->next < side->blocks.count;
}

/* Gives the address of the side's next elements, and passes them. */
static MPI_Aint take(struct split_side *side, int count, const struct datatype *element)
{
    MPI_Aint address = side->blocks.addresses[side->next];
    side->blocks.addresses[side->next] += count * (MPI_Aint)element->extent;
    side->blocks.lengths[side->next] -= count;
    side->next += side->blocks.lengths[side->next] == 0;
    return address;
}

/* Past the end of a source that is shorter than the target, there is only something to fetch. */
static struct rma_access next_piece(struct split *split)
{
    struct rma_access piece = *split->access;
    struct split_side *sides = split->sides;
    int count = INT_MAX;
    for (const struct split_side *side = sides; side < sides + SIDES; side++)
        if (has_more(side) && side->blocks.lengths[side->next] < count)
            count = side->blocks.lengths[side->next];
    if (piece.verb == RMA_GET_ACCUMULATE && !has_more(&sides[RMA_SOURCE]))
        piece.op = MPI_NO_OP;
    for (int role = 0; role < RMA_ROLES; role++) {
        struct rma_buffer *buffer = &piece.buffers[role];
        buffer->count = has_more(&sides[role]) ? count : 0;
        buffer->at = buffer->count ? (void *)take(&sides[role], count, split->element) : NULL;
        buffer->type = split->element->handle;
    }
    piece.target.displacement = take(&sides[TARGET_SIDE], count, split->element);
    piece.target.count = count;
    piece.target.type = split->element->handle;
    return piece;
}

static bool has_more_pieces(const struct split *split)
{
    enum rma_role leading = operand_is_used(split->access, RMA_RESULT) ? RMA_RESULT : RMA_SOURCE;
    return has_more(&split->sides[leading]);
}

static int start_pieces(struct split *split, const struct origin *origin, split_start *start)
{
    do {
        struct rma_access piece = next_piece(split);
        TRY(start(origin, &piece));
    } while (has_more_pieces(split));
    return 0;
}

/* Frees the request if the piece has ended, well or not. Call with the job lock. */
static bool test_piece(MPI_Request *handle, int *error)
{
    struct request *driven = request_find(*handle);
    if (!driven) {
        int done = 0;
        *error = host.Test(handle, &done, MPI_STATUS_IGNORE);
        return done || *error;
    }
    if (driven->operation)
        engine_advance(driven->operation);
    if (!driven->done)
        return false;
    *error = driven->error;
    request_retire(driven, handle);
    return true;
}

/* Returns whether all that have been started have ended. */
static bool test_pieces(struct split_request *request)
{
    int error = 0;
    job_lock();
    while (request->finished < request->started &&
           test_piece(&request->pieces[request->finished], &error)) {
        request->error = error_first(request->error, error);
        request->finished++;
        unfinished--;
    }
    job_unlock();
    return request->finished == request->started;
}

static bool advance(struct one_shot *shot, bool draining)
{
    struct split_request *request = (struct split_request *)shot;
    (void)draining;
    if (!test_pieces(request))
        return false;
    MPI_Status status = {.MPI_SOURCE = MPI_ANY_SOURCE, .MPI_TAG = MPI_ANY_TAG};
    engine_report(&shot->operation, &status, request->error);
    return true;
}

static void forget(struct one_shot *shot)
{
    free(((struct split_request *)shot)->pieces);
}

static struct one_shot_kind kind = {
    .bytes = sizeof(struct split_request), .advance = advance, .forget = forget};

static int add_pieces(struct split_request *request, struct split *split, split_start *start)
{
    size_t most = 0; /* Each piece ends a block. */
    for (int side = 0; side < SIDES; side++)
        most += split->sides[side].blocks.count;
    if (!(request->pieces = calloc(most, sizeof(MPI_Request))))
        return fail_no_memory();
    do {
        for (unsigned turns = 0; unfinished >= MOST_UNFINISHED && !test_pieces(request);)
            progress_turn(&turns);
        struct rma_access piece = next_piece(split);
        piece.request = &request->pieces[request->started];
        TRY(start(&request->shot.request.origin, &piece));
        request->started++;
        unfinished++;
    } while (has_more_pieces(split));
    return 0;
}

/* If a piece cannot be started, those before it go on, and the program gets no request. */
static int start_with_request(struct split *split, const struct origin *origin, split_start *start)
{
    struct split_request *request;
    MPI_Request unused;
    TRY(one_shot_create(&kind, origin, (void **)&request));
    int error = add_pieces(request, split, start);
    one_shot_launch(&request->shot, error ? &unused : split->access->request);
    if (error)
        one_shot_discard(&request->shot);
    return error;
}

int split_access(const struct window *window, const struct origin *origin,
                 const struct rma_access *access, split_start *start)
{
    struct split split = {.window = window, .access = access};
    TRY(operands_rehearse(access, MPI_PROC_NULL));
    int error = list_sides(&split);
    if (!error)
        error = (access->has_request ? start_with_request : start_pieces)(&split, origin, start);
    for (int side = 0; side < SIDES; side++)
        relocated_blocks_free(&split.sides[side].blocks);
    return error;
}
