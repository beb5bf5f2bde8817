#include "rma/exposure.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/report.h"

/* Not the job lock, because a merge is long and waits for the program's own GPU work. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, exposure) enlisted;
static atomic_int enlisted_count;

int exposure_open(enum exposure_kind kind, const struct view *view, struct exposure **exposure)
{
    TRY(view_await_user_work(view));
    *exposure = malloc(sizeof **exposure);
    if (!*exposure)
        return fail(MPI_ERR_NO_MEM, "base: no memory for a record of the window");
    **exposure = (struct exposure){.kind = kind,
                                   .view = *view,
                                   .base = view->base,
                                   .size = (MPI_Aint)view->bytes,
                                   .model = MPI_WIN_UNIFIED};
    return 0;
}

/* False once the program has freed the memory or reset its device. */
static bool is_allocated(const struct exposure *exposure)
{
    const struct memory *then = &exposure->view.memory;
    struct memory now;
    return memory_query(exposure->view.base, &now) == 0 && now.kind == then->kind &&
           now.context == then->context && now.allocation.id == then->allocation.id;
}

static int open_shadow(struct exposure *exposure, const struct origin *origin, void *public_copy)
{
    TRY(shadow_open(&exposure->shadow, &exposure->view, public_copy));
    report_transfer(origin, ROUTE_WHOLE, exposure->view.bytes);
    report_detour(origin, DETOUR_SHADOW_WINDOW, exposure->view.bytes);
    exposure->kind = EXPOSED_SHADOWED;
    exposure->model = MPI_WIN_SEPARATE;
    return 0;
}

int exposure_add_shadow(struct exposure *exposure, const struct origin *origin, void *public_copy)
{
    TRY(open_shadow(exposure, origin, public_copy));
    shadow_fill_public(&exposure->shadow, 0, exposure->view.bytes);
    return 0;
}

/* A region that is being attached, and the exposure of its window. */
struct attaching {
    struct exposure *region, *window;
};

/* Whether a detached region may have a result in the new one's public copy. */
static bool lingers_under(const struct exposure *old, const struct exposure *region)
{
    return old->is_detached && old->place.mirror == region->place.mirror &&
           byte_range_overlap(old->place.region.range, region->place.region.range).bytes &&
           is_allocated(old);
}

static struct region lowest_lingering(void *user, struct byte_range range)
{
    const struct attaching *attaching = user;
    struct region lowest = {0};
    for (struct exposure *each = LIST_FIRST(&attaching->window->regions); each;
         each = LIST_NEXT(each, link))
        if (region_is_lower(&each->place.region, range, &lowest) &&
            lingers_under(each, attaching->region))
            lowest = each->place.region;
    return lowest;
}

/* Where a region lingers, a merge brings the public copy up to date and spares the result. */
static int fill_region(struct attaching attaching)
{
    struct exposure *region = attaching.region;
    for (struct exposure *each = LIST_FIRST(&attaching.window->regions); each;
         each = LIST_NEXT(each, link))
        if (lingers_under(each, region))
            TRY(shadow_publish(&each->shadow));
    for (struct byte_range rest = region->place.region.range; rest.bytes;) {
        struct byte_range gap = region_next_gap(lowest_lingering, &attaching, &rest);
        shadow_fill_public(&region->shadow, (size_t)gap.first - (size_t)region->base, gap.bytes);
    }
    return 0;
}

int exposure_add_mirrored_shadow(struct exposure *exposure, const struct origin *origin,
                                 struct exposure *window)
{
    struct region region = region_of_view(&exposure->view);
    if (!window)
        region.allocation = region.range;
    TRY(mirror_take(window ? window : exposure, &region, &exposure->place));
    if (!window)
        return exposure_add_shadow(exposure, origin, (void *)region.shadow);
    TRY(open_shadow(exposure, origin, (void *)region.shadow));
    pthread_mutex_lock(&mutex);
    int error = fill_region((struct attaching){exposure, window});
    pthread_mutex_unlock(&mutex);
    return error;
}

struct region exposure_region(const struct exposure *exposure)
{
    struct region region = region_of_view(&exposure->view);
    region.shadow = (MPI_Aint)exposure->shadow.public_copy;
    return region;
}

void exposure_add_region(struct exposure *exposure, struct exposure *region)
{
    pthread_mutex_lock(&mutex);
    LIST_INSERT_HEAD(&exposure->regions, region, link);
    if (exposure->model != MPI_WIN_SEPARATE) /* The program may be reading it. */
        exposure->model = MPI_WIN_SEPARATE;
    pthread_mutex_unlock(&mutex);
}

struct exposure *exposure_find_region(struct exposure *exposure, const void *base)
{
    if (!exposure)
        return NULL;
    pthread_mutex_lock(&mutex);
    struct exposure *region = LIST_FIRST(&exposure->regions);
    while (region && (region->base != base || region->is_detached))
        region = LIST_NEXT(region, link);
    pthread_mutex_unlock(&mutex);
    return region;
}

static void set_enlisted(struct exposure *exposure, bool value)
{
    if (!exposure || exposure->kind == EXPOSED_MANAGED)
        return;
    pthread_mutex_lock(&mutex);
    if (value && !exposure->enlisted)
        LIST_INSERT_HEAD(&enlisted, exposure, link);
    else if (!value && exposure->enlisted)
        LIST_REMOVE(exposure, link);
    enlisted_count += value - exposure->enlisted;
    exposure->enlisted = value;
    pthread_mutex_unlock(&mutex);
}

void exposure_enlist(struct exposure *exposure)
{
    set_enlisted(exposure, true);
}

void exposure_delist(struct exposure *exposure)
{
    set_enlisted(exposure, false);
}

static void destroy(struct exposure *exposure)
{
    mirror_give(&exposure->place);
    shadow_close(&exposure->shadow);
    view_close(&exposure->view);
    free(exposure);
}

void exposure_close(struct exposure *exposure)
{
    if (!exposure)
        return;
    exposure_delist(exposure);
    for (struct exposure *region = LIST_FIRST(&exposure->regions), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        destroy(region);
    }
    destroy(exposure);
}

static int apply(struct exposure *exposure, const struct note *notes, size_t count)
{
    while (count && !shadow_has_update(&exposure->shadow, notes))
        notes++, count--;
    if (!count)
        return 0;
    if (!is_allocated(exposure))
        return fail(MPI_ERR_WIN, "win: a rank has updated device memory that this rank has freed; "
                                 "free a window before its memory");
    TRY(view_await_user_work(&exposure->view));
    return shadow_refresh(&exposure->shadow, notes, count);
}

static int refresh(struct exposure *exposure)
{
    if (exposure->kind != EXPOSED_SHADOWED)
        return 0;
    const struct note *notes = &NOTE_OF_EVERYTHING;
    size_t count = exposure->mailbox ? mailbox_collect(exposure->mailbox, &notes) : 1;
    return apply(exposure, notes, count);
}

static int refresh_if_allocated(struct exposure *exposure)
{
    return exposure->kind == EXPOSED_SHADOWED && is_allocated(exposure) ? refresh(exposure) : 0;
}

static int await_every_context(void)
{
    for (struct context *context = NULL; (context = context_next(context));)
        TRY(context_await_user_work(context));
    return 0;
}

/* Programs often free the memory a barrier or two before the window, which harms nothing. Notes
 * come first, since a store would otherwise undo a later put of the value that it had replaced. */
static int publish(struct exposure *exposure)
{
    if (exposure->kind == EXPOSED_REGIONS)
        return await_every_context();
    if (exposure->mailbox)
        TRY(refresh(exposure));
    if (!is_allocated(exposure))
        return 0;
    TRY(view_await_user_work(&exposure->view));
    return exposure->kind == EXPOSED_SHADOWED ? shadow_publish(&exposure->shadow) : 0;
}

static int for_it_and_its_regions(struct exposure *exposure, int (*step)(struct exposure *))
{
    TRY(step(exposure));
    for (struct exposure *each = LIST_FIRST(&exposure->regions); each; each = LIST_NEXT(each, link))
        TRY(step(each));
    return 0;
}

static int for_one(struct exposure *exposure, int (*step)(struct exposure *))
{
    if (!exposure)
        return 0;
    pthread_mutex_lock(&mutex);
    int error = for_it_and_its_regions(exposure, step);
    pthread_mutex_unlock(&mutex);
    return error;
}

static int for_all(int (*step)(struct exposure *))
{
    int error = 0;
    pthread_mutex_lock(&mutex);
    for (struct exposure *each = LIST_FIRST(&enlisted); each && !error;
         each = LIST_NEXT(each, link))
        error = for_it_and_its_regions(each, step);
    pthread_mutex_unlock(&mutex);
    return error;
}

int exposure_publish(struct exposure *exposure)
{
    return for_one(exposure, publish);
}

int exposure_refresh(struct exposure *exposure)
{
    return for_one(exposure, refresh);
}

int exposure_refresh_at_end(struct exposure *exposure)
{
    return for_one(exposure, refresh_if_allocated);
}

int exposure_remove_region(struct exposure *region)
{
    pthread_mutex_lock(&mutex);
    int error = refresh_if_allocated(region);
    bool stays = region->is_detached = region->awaits_result;
    if (!stays)
        LIST_REMOVE(region, link);
    pthread_mutex_unlock(&mutex);
    if (!stays)
        destroy(region);
    return error;
}

void exposure_end_results(struct exposure *exposure)
{
    if (!exposure)
        return;
    pthread_mutex_lock(&mutex);
    for (struct exposure *region = LIST_FIRST(&exposure->regions), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        region->awaits_result = false;
        if (region->is_detached) {
            LIST_REMOVE(region, link);
            destroy(region);
        }
    }
    pthread_mutex_unlock(&mutex);
}

int exposure_refresh_own(struct exposure *exposure, uint64_t count)
{
    if (count <= exposure->own_updates_shown)
        return 0;
    pthread_mutex_lock(&mutex);
    int error = for_it_and_its_regions(exposure, refresh);
    if (!error && count > exposure->own_updates_shown)
        exposure->own_updates_shown = count;
    pthread_mutex_unlock(&mutex);
    return error;
}

int exposure_apply(struct exposure *exposure, const struct note *notes, size_t count)
{
    if (!exposure || exposure->kind != EXPOSED_SHADOWED)
        return 0;
    pthread_mutex_lock(&mutex);
    int error = apply(exposure, notes, count);
    pthread_mutex_unlock(&mutex);
    return error;
}

bool exposure_exists(void)
{
    return atomic_load_explicit(&enlisted_count, memory_order_relaxed) != 0;
}

int exposure_publish_all(void)
{
    return for_all(publish);
}

int exposure_refresh_all(void)
{
    return for_all(refresh);
}

/* Itself if it is shadowed, and otherwise its regions. Hold the mutex. */
static struct exposure *next_shadowed(struct exposure *exposure, const struct exposure *previous)
{
    if (exposure->kind == EXPOSED_SHADOWED)
        return previous ? NULL : exposure;
    return previous ? LIST_NEXT(previous, link) : LIST_FIRST(&exposure->regions);
}

static struct region lowest_shadowed(void *user, struct byte_range range)
{
    struct region lowest = {0};
    for (struct exposure *each = NULL; (each = next_shadowed(user, each));) {
        struct region region = exposure_region(each);
        if (region_is_lower(&region, range, &lowest))
            lowest = region;
    }
    return lowest;
}

bool exposure_find_shadow(struct exposure *exposure, struct byte_range range, struct region *lowest)
{
    if (!exposure)
        return false;
    pthread_mutex_lock(&mutex);
    *lowest = region_find(lowest_shadowed, exposure, range);
    pthread_mutex_unlock(&mutex);
    return lowest->range.bytes != 0;
}

int exposure_expect_result(struct exposure *exposure, struct byte_range range)
{
    int error = 0;
    pthread_mutex_lock(&mutex);
    for (struct exposure *each = NULL; !error && (each = next_shadowed(exposure, each));) {
        struct byte_range whole = exposure_region(each).range;
        struct byte_range part = byte_range_overlap(whole, range);
        each->awaits_result |= part.bytes != 0;
        if (part.bytes && is_allocated(each))
            error =
                shadow_publish_range(&each->shadow, (size_t)(part.first - whole.first), part.bytes);
    }
    pthread_mutex_unlock(&mutex);
    return error;
}
