#include "io/io.h"

#include "core/job.h"
#include "core/map.h"
#include "core/recycler.h"
#include "io/transfer.h"

/* A file has at most one split collective under way. */
struct split_access {
    struct images *staged; /* NULL if the first half failed */
    void *image;
};

_Thread_local unsigned io_depth;

/* Both under the job lock. */
static struct map splits; /* by file handle */
static struct recycler spare_splits;

void io_whole(struct call *call, enum io_direction direction, struct buffer_arg buffer)
{
    MPI_Datatype type = *buffer.type;
    MPI_Count size = 0;
    call_buffer(call, buffer, direction == IO_READ ? ACCESS_UPDATE : ACCESS_READ);
    if (call->staged && !call->error && buffer.count > 0)
        host.Type_size_x(type, &size);
    file_report_whole(&call->origin, (size_t)size * (size_t)buffer.count);
}

static int find_split(MPI_File file, struct split_access **split)
{
    *split = map_get(&splits, MAP_KEY(file));
    if (*split)
        return 0;
    TRY(map_reserve(&splits));
    *split = recycler_take(&spare_splits, sizeof **split);
    if (!*split)
        return fail_no_memory();
    **split = (struct split_access){0};
    return map_put(&splits, MAP_KEY(file), *split);
}

void io_begin(struct call *call, enum io_direction direction, struct buffer_arg buffer)
{
    if (call->origin.file == MPI_FILE_NULL)
        return;
    io_whole(call, direction, buffer);
    if (call->error || !call->staged)
        return;
    struct split_access *split;
    job_lock();
    call->error = find_split(call->origin.file, &split);
    job_unlock();
    if (call->error)
        return;
    if (split->staged) {
        call->error =
            fail(MPI_ERR_IO, "fh: a split collective is under way on this file; end it first");
        return;
    }
    split->image = *buffer.pointer;
    call->keep = &split->staged;
}

static void resume(struct call *call, MPI_File file, void **buffer)
{
    job_lock();
    struct split_access *split = map_remove(&splits, MAP_KEY(file));
    if (split && split->staged) {
        call->staged = split->staged;
        *buffer = split->image;
    }
    if (split)
        recycler_give(&spare_splits, split);
    job_unlock();
}

void io_end(struct call *call, void **buffer)
{
    resume(call, call->origin.file, buffer);
}

void io_close(struct call *call, const MPI_File *file)
{
    void *image;
    if (!file)
        return;
    io_finish_requests(*file, true);
    resume(call, *file, &image);
}
