#include "datatype/record.h"

#include <limits.h>
#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "core/map.h"
#include "datatype/attributes.h"
#include "datatype/signature.h"
#include "datatype/table.h"

_Atomic(struct datatype *) predefined_slots[PREDEFINED_SLOTS];

/* Guarded by the job lock. The map holds one reference to each of its records. */
static struct datatype predefined_records[PREDEFINED_SLOTS / 2];
static size_t predefined_count;
static struct map derived;
_Atomic(struct datatype *) datatypes_ended;

static void forget_analysis(struct datatype *type)
{
    tables_retire(&type->tables);
    layout_free(atomic_exchange(&type->layout, NULL));
    if (type->gapless != MPI_DATATYPE_NULL)
        datatype_free(&type->gapless);
    MPI_Datatype bytewise = atomic_exchange(&type->bytewise, MPI_DATATYPE_NULL);
    if (bytewise != MPI_DATATYPE_NULL && bytewise != type->handle)
        datatype_free(&bytewise);
}

/* Puts the record back in the table, knowing all that a delete callback could ask of it. */
static int free_keeping_record(struct datatype *type)
{
    MPI_Datatype handle = type->handle, gapless;
    const struct layout *layout;
    (void)datatype_layout(type, &layout);
    (void)datatype_gapless(type, &gapless);
    (void)datatype_bytewise(type);
    type->owns_handle = false;
    type->references = 1;
    job_lock();
    int error = map_put(&derived, MAP_KEY(handle), type);
    job_unlock();
    if (error)
        datatype_release(type);
    return host.Type_free(&handle);
}

static int destroy(struct datatype *type)
{
    if (type->owns_handle && job_lock_depth) {
        type->next_ended = datatypes_ended;
        datatypes_ended = type;
        return 0;
    }
    if (type->owns_handle && attributes_keep_record(type->handle))
        return free_keeping_record(type);
    forget_analysis(type);
    int error = type->owns_handle ? datatype_free(&type->handle) : 0;
    free(type);
    return error;
}

void datatype_reap_ended(void)
{
    while (datatypes_ended && !job_lock_depth) {
        job_lock();
        struct datatype *type = datatypes_ended;
        if (type)
            datatypes_ended = type->next_ended;
        job_unlock();
        if (type)
            destroy(type);
    }
}

static void release_cached(void *type)
{
    datatype_release(type);
}

static void finish(void)
{
    datatype_reap();
    struct map cached = derived;
    derived = (struct map){0};
    map_clear(&cached, release_cached);
    for (size_t i = 0; i < predefined_count; i++)
        forget_analysis(&predefined_records[i]);
    tables_finish();
}

void datatype_start(void)
{
    job_on_finalize(finish);
    attributes_start();
}

/* Queries on a bad type would go to the handler of MPI_COMM_WORLD or MPI_COMM_SELF instead of the
 * program's communicator. These two calls return the error, and each host checks in one of them. */
static bool host_accepts(MPI_Datatype handle)
{
    char unused[2] = {0};
    int position = 0;
    int size = 0;
    return host.Pack_size(0, handle, job.self, &size) == MPI_SUCCESS &&
           host.Pack(&unused[0], 0, handle, &unused[1], 1, &position, job.self) == MPI_SUCCESS;
}

static int measure(MPI_Datatype handle, struct datatype *type)
{
    MPI_Count size = 0;
    *type = (struct datatype){.handle = handle,
                              .references = 1,
                              .gapless = MPI_DATATYPE_NULL,
                              .bytewise = MPI_DATATYPE_NULL};
    TRY(host.Type_size_x(handle, &size));
    TRY(host.Type_get_extent_x(handle, &type->lower_bound, &type->extent));
    TRY(host.Type_get_true_extent_x(handle, &type->true_lower_bound, &type->true_extent));
    TRY(recipe_is_predefined(handle, &type->predefined));
    type->size = (size_t)size;
    /* Open MPI leaves the ends of its search for data here if it has found none. */
    if (size == 0)
        type->true_lower_bound = type->true_extent = 0;
    return 0;
}

static struct datatype *publish_predefined(const struct datatype *measured)
{
    struct datatype *type = &predefined_records[predefined_count++];
    *type = *measured;
    size_t at = predefined_home(type->handle);
    while (atomic_load(&predefined_slots[at]))
        at = (at + 1) % PREDEFINED_SLOTS;
    atomic_store(&predefined_slots[at], type);
    return type;
}

static int learn(MPI_Datatype handle, struct datatype **type)
{
    struct datatype measured;
    if (handle == MPI_DATATYPE_NULL || !host_accepts(handle))
        return 0;
    TRY(measure(handle, &measured));
    if (measured.predefined && predefined_count < PREDEFINED_SLOTS / 2) {
        *type = publish_predefined(&measured);
        return 0;
    }
    TRY(map_reserve(&derived));
    *type = malloc(sizeof **type);
    if (!*type)
        return fail_no_memory();
    **type = measured;
    return map_put(&derived, MAP_KEY(handle), *type);
}

int datatype_get(MPI_Datatype handle, struct datatype **type)
{
    *type = predefined_find(handle);
    if (*type)
        return 0;
    job_lock();
    *type = map_get(&derived, MAP_KEY(handle));
    if (!*type)
        *type = predefined_find(handle); /* Another thread may just have learnt it. */
    int error = *type ? 0 : learn(handle, type);
    if (*type)
        datatype_hold(*type);
    job_unlock();
    return error;
}

/* Returns the new count. A locked instruction would be a large part of a host-only call's cost. */
static size_t add_references(struct datatype *type, size_t change)
{
    if (job.shared)
        return atomic_fetch_add(&type->references, change) + change;
    size_t count = atomic_load_explicit(&type->references, memory_order_relaxed) + change;
    atomic_store_explicit(&type->references, count, memory_order_relaxed);
    return count;
}

void datatype_hold(struct datatype *type)
{
    if (!type->predefined)
        add_references(type, 1);
}

static int release(struct datatype *type)
{
    return type->predefined || add_references(type, (size_t)-1) ? 0 : destroy(type);
}

void datatype_release(struct datatype *type)
{
    if (type)
        release(type);
}

/* The record takes over the program's reference to the handle, so attributes are deleted when the
 * last operation ends, as on the host. A duplicate would run their copy callbacks instead. MPICH's
 * MPI_Type_get_contents gives out further references to one handle; each gets a record of its own.
 */
int datatype_free(MPI_Datatype *handle)
{
    struct datatype *type;
    if (handle && attributes_keep_record(*handle) && datatype_get(*handle, &type) == 0)
        datatype_release(type);
    job_lock();
    type = handle ? map_get(&derived, MAP_KEY(*handle)) : NULL;
    bool recorded = type && !type->predefined;
    if (recorded)
        map_remove(&derived, MAP_KEY(*handle));
    job_unlock();
    if (!recorded)
        return host.Type_free(handle);
    *handle = MPI_DATATYPE_NULL;
    type->owns_handle = true;
    return release(type);
}

/* A record that an operation holds is of a type that is alive. */
void datatype_forget(MPI_Datatype handle)
{
    job_lock();
    struct datatype *type = map_get(&derived, MAP_KEY(handle));
    bool is_unused = type && !type->predefined && type->references == 1;
    if (is_unused)
        map_remove(&derived, MAP_KEY(handle));
    job_unlock();
    if (is_unused)
        release(type);
}

static int analyse(struct datatype *type)
{
    struct recipe recipe;
    struct layout *layout = NULL;
    TRY(recipe_read(type->handle, &recipe));
    int error = layout_build(&recipe, &layout);
    if (!error) {
        layout->element = signature_element(&recipe);
        atomic_store(&type->layout, layout);
    }
    recipe_free(&recipe);
    return error;
}

int datatype_layout(struct datatype *type, const struct layout **layout)
{
    *layout = atomic_load(&type->layout);
    if (*layout)
        return 0;
    job_lock();
    int error = atomic_load(&type->layout) ? 0 : analyse(type);
    job_unlock();
    *layout = atomic_load(&type->layout);
    return error;
}

int datatype_element(struct datatype *type, MPI_Datatype *element)
{
    const struct layout *layout = NULL;
    if (type->predefined) {
        *element = type->size ? type->handle : MPI_DATATYPE_NULL;
        return 0;
    }
    TRY(datatype_layout(type, &layout));
    *element = layout->element;
    return 0;
}

static int make_gapless(struct datatype *type)
{
    struct recipe recipe;
    TRY(recipe_read(type->handle, &recipe));
    int error = signature_gapless(&recipe, &type->gapless);
    recipe_free(&recipe);
    return error;
}

int datatype_gapless(struct datatype *type, MPI_Datatype *gapless)
{
    const struct layout *layout = NULL;
    *gapless = type->handle;
    if (type->true_lower_bound == 0 && type->true_extent == type->extent &&
        type->extent == (MPI_Count)type->size) {
        if (type->predefined)
            return 0;
        TRY(datatype_layout(type, &layout));
        if (layout->one.node == NO_NODE)
            return 0;
    }
    job_lock();
    int error = type->gapless == MPI_DATATYPE_NULL ? make_gapless(type) : 0;
    *gapless = type->gapless;
    job_unlock();
    return error;
}

int datatype_describe_image(struct datatype *type, MPI_Count *count, MPI_Datatype *handle)
{
    MPI_Count size, lower_bound, extent;
    TRY(datatype_element(type, handle));
    if (type->predefined || *handle == MPI_DATATYPE_NULL)
        return datatype_gapless(type, handle);
    TRY(host.Type_size_x(*handle, &size));
    TRY(host.Type_get_extent_x(*handle, &lower_bound, &extent));
    MPI_Count elements = size ? *count * ((MPI_Count)type->size / size) : 0;
    if (!size || size != extent || elements > INT_MAX)
        return datatype_gapless(type, handle);
    *count = elements;
    return 0;
}
