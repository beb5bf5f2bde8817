#include "rma/exposure.h"

#include <stdlib.h>

#include "core/job.h"
#include "core/report.h"
#include "rma/elements.h"

/* Not the job lock, because a merge is long and waits for the program's own GPU work. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct exposure *_Atomic enlisted;

int exposure_open(const struct view *view, struct exposure **exposure)
{
    TRY(view_await_user_work(view));
    *exposure = calloc(1, sizeof **exposure);
    if (!*exposure)
        return fail(MPI_ERR_NO_MEM, "base: no memory for a record of the window");
    (*exposure)->view = *view;
    (*exposure)->size = (MPI_Aint)view->bytes;
    (*exposure)->model = MPI_WIN_UNIFIED;
    return 0;
}

int exposure_add_shadow(struct exposure *exposure, const struct origin *origin, void **public_copy)
{
    TRY(shadow_open(&exposure->shadow, &exposure->view));
    report_transfer(origin, ROUTE_WHOLE, exposure->view.bytes);
    exposure->model = MPI_WIN_SEPARATE;
    *public_copy = exposure->shadow.public_copy;
    return 0;
}

void exposure_enlist(struct exposure *exposure)
{
    if (!exposure)
        return;
    pthread_mutex_lock(&mutex);
    exposure->next = enlisted;
    enlisted = exposure;
    pthread_mutex_unlock(&mutex);
}

void exposure_close(struct exposure *exposure)
{
    if (!exposure)
        return;
    pthread_mutex_lock(&mutex);
    if (enlisted == exposure)
        enlisted = exposure->next;
    for (struct exposure *other = enlisted; other; other = other->next) {
        if (other->next == exposure)
            other->next = exposure->next;
    }
    pthread_mutex_unlock(&mutex);
    shadow_close(&exposure->shadow);
    view_close(&exposure->view);
    free(exposure);
}

bool exposure_is_allocated(const struct exposure *exposure)
{
    if (!exposure)
        return false;
    const struct memory *then = &exposure->view.memory;
    struct memory now;
    return memory_query(exposure->view.base, &now) == 0 && now.kind == then->kind &&
           now.context == then->context && now.allocation.id == then->allocation.id;
}

/* Programs often free the memory a barrier or two before the window, which harms nothing. */
static int publish_part(struct exposure *exposure, size_t offset, size_t bytes)
{
    if (!exposure_is_allocated(exposure))
        return 0;
    TRY(view_await_user_work(&exposure->view));
    if (!exposure->shadow.public_copy)
        return 0;
    return shadow_publish(&exposure->shadow, &exposure->view, offset, bytes);
}

static int publish(struct exposure *exposure)
{
    return publish_part(exposure, 0, exposure->view.bytes);
}

static int refresh(struct exposure *exposure)
{
    if (!exposure->shadow.public_copy)
        return 0;
    size_t offset = shadow_find_update(&exposure->shadow);
    if (offset == exposure->view.bytes)
        return 0;
    if (!exposure_is_allocated(exposure))
        return fail(MPI_ERR_WIN, "win: a rank has updated device memory that this rank has freed; "
                                 "free a window before its memory");
    TRY(view_await_user_work(&exposure->view));
    return shadow_refresh(&exposure->shadow, &exposure->view, offset);
}

static int for_one(struct exposure *exposure, int (*step)(struct exposure *))
{
    if (!exposure)
        return 0;
    pthread_mutex_lock(&mutex);
    int error = step(exposure);
    pthread_mutex_unlock(&mutex);
    return error;
}

static int for_all(int (*step)(struct exposure *))
{
    int error = 0;
    pthread_mutex_lock(&mutex);
    for (struct exposure *exposure = enlisted; exposure && !error; exposure = exposure->next)
        error = step(exposure);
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

int exposure_refresh_own(struct exposure *exposure, uint64_t count)
{
    if (count <= exposure->own_updates_shown)
        return 0;
    pthread_mutex_lock(&mutex);
    int error = refresh(exposure);
    if (!error && count > exposure->own_updates_shown)
        exposure->own_updates_shown = count;
    pthread_mutex_unlock(&mutex);
    return error;
}

bool exposure_exists(void)
{
    return enlisted != NULL;
}

int exposure_publish_all(void)
{
    return for_all(publish);
}

int exposure_refresh_all(void)
{
    return for_all(refresh);
}

int exposure_alias(struct exposure *exposure, const struct view *buffer, MPI_Count count,
                   void **alias)
{
    *alias = NULL;
    if (!exposure || !exposure->shadow.public_copy)
        return 0;
    MPI_Aint offset = (MPI_Aint)((uintptr_t)buffer->base - (uintptr_t)exposure->view.base);
    struct byte_range range;
    if (!elements_fit(buffer->type, count, offset, exposure->view.bytes, &range))
        return 0;
    *alias = exposure->shadow.public_copy + offset;
    pthread_mutex_lock(&mutex);
    int error = publish_part(exposure, range.first, range.bytes);
    pthread_mutex_unlock(&mutex);
    return error;
}
