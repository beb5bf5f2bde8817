#include "datatype/attributes.h"

#include "core/job.h"
#include "core/quirks.h"
#include "datatype/datatype.h"

static int own_key = MPI_KEYVAL_INVALID;
static atomic_bool in_use;

static int end_record(MPI_Datatype handle, int key, void *value, void *state)
{
    (void)key, (void)value, (void)state;
    datatype_forget(handle);
    return MPI_SUCCESS;
}

static void finish(void)
{
    in_use = false;
    host.Type_free_keyval(&own_key);
}

/* MPI_Type_dup copies attributes in the order of their keys, so this one is made first. */
void attributes_start(void)
{
    if (quirks.dying_types_are_opaque &&
        host.Type_create_keyval(MPI_TYPE_DUP_FN, end_record, &own_key, NULL) == MPI_SUCCESS)
        job_on_finalize(finish);
}

void attributes_expect(MPI_Datatype handle)
{
    if (own_key != MPI_KEYVAL_INVALID && handle != MPI_DATATYPE_NULL &&
        !attributes_keep_record(handle) && host.Type_set_attr(handle, own_key, NULL) == MPI_SUCCESS)
        in_use = true;
}

bool attributes_keep_record(MPI_Datatype handle)
{
    void *value;
    int found = 0;
    if (in_use && handle != MPI_DATATYPE_NULL)
        host.Type_get_attr(handle, own_key, &value, &found);
    return found;
}
