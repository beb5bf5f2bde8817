#include "rma/redirect.h"

#include "core/quirks.h"
#include "rma/relocate.h"

struct shadow_search {
    const struct window *window;
    const struct rma_target *target;
    struct region region; /* the latest that was found; with no bytes if there was none */
};

static int find(struct shadow_search *search, struct byte_range range)
{
    const struct window *window = search->window;
    search->region = (struct region){0};
    if (window->directory)
        return directory_find(window->directory, search->target->rank, range, &search->region);
    direct_find_place(window->direct, search->target->rank, range, &search->region);
    if (!search->region.shadow)
        search->region = (struct region){0};
    return 0;
}

static int place_in_shadow(const struct relocation *relocation, size_t packed,
                           struct byte_range *part)
{
    struct shadow_search *search = relocation->user;
    const struct region *region = &search->region;
    (void)packed;
    if (!relocation_reach(relocation, *part, region->address, region->bytes))
        TRY(find(search, (struct byte_range){part->first, 1}));
    part->bytes = relocation_reach(relocation, *part, region->address, region->bytes);
    part->first = region_redirect(region, part->first);
    return part->bytes ? 0 : region_refuse(search->target);
}

/* A copy goes as bytes, so that a region may end anywhere. */
static int retype(struct shadow_search *search, struct datatype *type,
                  struct redirected *redirected)
{
    struct rma_access *access = &redirected->access;
    struct rma_target *target = &access->target;
    struct rma_buffer *result = &access->buffers[RMA_RESULT];
    struct relocation relocation = {.type = type,
                                    .count = target->count,
                                    .address = target->displacement,
                                    .bytes = (size_t)target->count * type->size,
                                    .place = place_in_shadow,
                                    .user = search};
    bool copies = access->verb == RMA_PUT || access->verb == RMA_GET;
    TRY(copies ? datatype_get(MPI_BYTE, &relocation.element)
               : elements_type(type, &relocation.element));
    if (!relocation.element)
        return region_refuse(target);
    TRY(relocate(&relocation, &target->displacement, &redirected->target_type));
    target->count = 1;
    target->type = redirected->target_type->handle;
    if (access->verb == RMA_GET)
        TRY(datatype_get(result->type, &redirected->result_type));
    if (redirected->result_type)
        result->type = datatype_bytewise(redirected->result_type);
    return 0;
}

static int redirect_data(const struct window *window, struct datatype *type,
                         struct redirected *redirected)
{
    struct rma_target *target = &redirected->access.target;
    struct shadow_search search = {.window = window, .target = target};
    struct byte_range range;
    TRY(elements_locate(type, target->count, target->displacement, &range));
    TRY(find(&search, range));
    if (!search.region.bytes)
        return 0;
    if (!region_holds(&search.region, range)) {
        redirected->must_split =
            redirected->access.verb == RMA_GET_ACCUMULATE && quirks.fetching_accumulate_overruns;
        return redirected->must_split ? 0 : retype(&search, type, redirected);
    }
    target->displacement = region_redirect(&search.region, target->displacement);
    return 0;
}

int redirect(const struct window *window, struct redirected *redirected)
{
    const struct rma_target *target = &redirected->access.target;
    struct datatype *type;
    if (target->rank < 0 || target->rank >= window->size || target->count <= 0)
        return 0;
    TRY(datatype_get(target->type, &type));
    int error = type && type->size ? redirect_data(window, type, redirected) : 0;
    datatype_release(type);
    return error;
}

void redirected_close(struct redirected *redirected)
{
    datatype_release(redirected->target_type);
    datatype_release(redirected->result_type);
}
