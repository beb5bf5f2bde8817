#include "io/pointer.h"

#include <stdatomic.h>
#include <sys/queue.h>

#include "core/error.h"
#include "core/job.h"
#include "core/recycler.h"

/* It lasts until a call has given the host MPI the position, and nothing else has a use for it. */
struct file_pointer {
    MPI_File file;
    pthread_mutex_t mutex; /* refuses the thread that has it; taken before the job lock */
    bool has_position;     /* under the mutex, like the position */
    MPI_Offset position;
    atomic_int keepers;
    int holders; /* and those that wait for it; under the job lock */
    LIST_ENTRY(file_pointer) link;
};

/* Both under the job lock. */
static LIST_HEAD(, file_pointer) pointers;
static struct recycler spare_pointers;
static atomic_int pointer_count;

static struct file_pointer *add(MPI_File file)
{
    struct file_pointer *pointer = recycler_take(&spare_pointers, sizeof *pointer);
    if (!pointer)
        return NULL;
    *pointer =
        (struct file_pointer){.file = file, .mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP};
    LIST_INSERT_HEAD(&pointers, pointer, link);
    pointer_count++;
    return pointer;
}

static struct file_pointer *find(MPI_File file, bool adds)
{
    job_lock();
    struct file_pointer *pointer = LIST_FIRST(&pointers);
    while (pointer && pointer->file != file)
        pointer = LIST_NEXT(pointer, link);
    if (!pointer && adds)
        pointer = add(file);
    if (pointer)
        pointer->holders++;
    job_unlock();
    return pointer;
}

/* For a record that has been found. NULL if an outer call of this thread holds it. */
static struct file_pointer *hold(struct file_pointer *pointer)
{
    if (pthread_mutex_lock(&pointer->mutex) != 0) {
        job_lock();
        pointer->holders--;
        job_unlock();
        return NULL;
    }
    if (pointer->has_position)
        (void)host.File_seek(pointer->file, pointer->position, MPI_SEEK_SET);
    return pointer;
}

struct file_pointer *pointer_hold(MPI_File file)
{
    struct file_pointer *pointer = pointer_count ? find(file, false) : NULL;
    return pointer ? hold(pointer) : NULL;
}

void pointer_release(struct file_pointer **held)
{
    struct file_pointer *pointer = *held;
    if (!pointer)
        return;
    *held = NULL;
    bool is_kept = pointer_is_kept(pointer);
    pointer->has_position =
        is_kept && host.File_get_position(pointer->file, &pointer->position) == MPI_SUCCESS;
    job_lock();
    pthread_mutex_unlock(&pointer->mutex);
    if (--pointer->holders == 0 && !is_kept) {
        LIST_REMOVE(pointer, link);
        pointer_count--;
        pthread_mutex_destroy(&pointer->mutex);
        recycler_give(&spare_pointers, pointer);
    }
    job_unlock();
}

bool pointer_is_kept(const struct file_pointer *held)
{
    return held->keepers != 0;
}

int pointer_claim(MPI_File file, MPI_Offset length, MPI_Offset *offset, struct file_pointer **kept)
{
    struct file_pointer *pointer = find(file, true);
    if (!pointer)
        return fail_no_memory();
    struct file_pointer *held = hold(pointer);
    int error = host.File_get_position(file, offset);
    if (!error)
        error = host.File_seek(file, *offset + length, MPI_SEEK_SET);
    if (!error && kept) {
        pointer->keepers++;
        *kept = pointer;
    }
    pointer_release(&held);
    return error;
}

struct file_pointer *pointer_go_on_keeping(MPI_File file)
{
    struct file_pointer *pointer = find(file, false);
    if (!pointer)
        return NULL;
    struct file_pointer *held = hold(pointer);
    pointer->keepers++;
    pointer_release(&held);
    return pointer;
}

void pointer_let_go(struct file_pointer **kept)
{
    if (*kept)
        (*kept)->keepers--;
    *kept = NULL;
}

bool pointer_try_borrow(struct file_pointer *kept)
{
    return !kept || pthread_mutex_trylock(&kept->mutex) == 0;
}

void pointer_give_back(struct file_pointer *kept)
{
    if (kept)
        pthread_mutex_unlock(&kept->mutex);
}
