#include "topology/sync.h"

static const char key[] = "gpumpi_sync";

atomic_bool sync_is_hinted;

static int take_hint(MPI_Comm comm, MPI_Info info)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int found = 0;
    enum sync_mode mode;
    struct communicator *record;
    if (comm != MPI_COMM_NULL && info != MPI_INFO_NULL)
        TRY(host.Info_get(info, key, MPI_MAX_INFO_VAL - 1, value, &found));
    if (!found)
        return 0;
    if (!settings_parse_sync(value, &mode))
        return fail(MPI_ERR_INFO_VALUE,
                    "info: %s=\"%s\" is not valid; it accepts default, narrow, none or device", key,
                    value);
    TRY(communicator_get(comm, &record));
    record->sync = mode;
    record->has_sync = sync_is_hinted = true;
    return 0;
}

int sync_take_hint(const struct origin *origin, MPI_Comm comm, MPI_Info info)
{
    return error_raise(origin, take_hint(comm, info));
}

enum sync_mode sync_of_record(const struct communicator *record)
{
    return record && record->has_sync ? record->sync : SYNC_UNSET;
}

enum sync_mode sync_of_origin(const struct origin *origin)
{
    return origin->kind == ORIGIN_COMM ? sync_of_record(communicator_find(origin->comm))
                                       : SYNC_UNSET;
}

int sync_add_hint(MPI_Comm comm, MPI_Info info)
{
    enum sync_mode mode = sync_of_record(communicator_find(comm));
    return mode == SYNC_UNSET ? 0 : host.Info_set(info, key, settings_sync_word(mode));
}
