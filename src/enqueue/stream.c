#include "enqueue/stream.h"

#include <stdlib.h>
#include <strings.h>

#include "core/job.h"
#include "core/map.h"
#include "enqueue/info.h"
#include "pipeline/progress.h"

/* gpumpi's handles follow the null one, in a range where MPICH has none. */
#define HANDLES 0x3ffffff

/* The program's handle and each communicator hold a reference. */
struct stream_object {
    MPIX_Stream handle;
    atomic_int references;
    struct proxy *proxy; /* NULL unless it is a CUDA stream */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map objects;
static _Atomic int comm_key = MPI_KEYVAL_INVALID;

static bool host_has_streams(void)
{
    return HOST_HAS(X_Stream_create);
}

static bool is_ours(MPIX_Stream handle)
{
    return handle > MPIX_STREAM_NULL && handle <= MPIX_STREAM_NULL + HANDLES;
}

MPIX_Stream enqueue_host_stream(MPIX_Stream handle)
{
    return is_ours(handle) ? MPIX_STREAM_NULL : handle;
}

static int find(MPIX_Stream handle, struct stream_object **object)
{
    pthread_mutex_lock(&mutex);
    *object = is_ours(handle) ? map_get(&objects, MAP_KEY(handle)) : NULL;
    pthread_mutex_unlock(&mutex);
    return *object ? 0
                   : fail(MPI_ERR_ARG, "stream: is null, has been freed, or has no CUDA stream");
}

static void destroy(struct stream_object *object)
{
    if (object->proxy)
        proxy_release(object->proxy);
    free(object);
}

static void release(struct stream_object *object)
{
    if (--object->references == 0)
        destroy(object);
}

static int publish(struct stream_object *object)
{
    static int made;
    pthread_mutex_lock(&mutex);
    do {
        made = made % HANDLES + 1;
        object->handle = MPIX_STREAM_NULL + made;
    } while (map_get(&objects, MAP_KEY(object->handle)));
    int error = map_put(&objects, MAP_KEY(object->handle), object);
    pthread_mutex_unlock(&mutex);
    return error;
}

static int start_proxy(MPI_Info info, struct proxy **proxy)
{
    void *cuda_stream;
    int level = MPI_THREAD_MULTIPLE;
    int initialized = 0;
    TRY(info_get_hex(info, "value", &cuda_stream, sizeof cuda_stream));
    host.Initialized(&initialized);
    if (initialized)
        host.Query_thread(&level);
    if (level != MPI_THREAD_MULTIPLE)
        return fail(MPI_ERR_OTHER,
                    "enqueued calls are made by a thread, which this thread level "
                    "forbids; start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE");
    return proxy_create(cuda_stream, proxy);
}

/* A stream that is not CUDA's is a hint about threads, which is the host MPI's to use if it can. */
static int create(MPI_Info info, MPIX_Stream *handle)
{
    char type[32];
    TRY(info_get_trimmed(info, "type", type, sizeof type));
    bool is_cuda = strcasecmp(type, "cudaStream_t") == 0;
    if (host_has_streams() && !(is_cuda && job.active))
        return host.X_Stream_create(info, handle);
    if (!job.active)
        return fail(MPI_ERR_OTHER, "the host MPI has no streams, and gpumpi is not running; call "
                                   "MPI_Init_thread first, and do not set GPUMPI_STAGING=off");
    if (!handle)
        return fail(MPI_ERR_ARG, "stream: is a null pointer");

    struct stream_object *object = calloc(1, sizeof *object);
    if (!object)
        return fail_no_memory();
    object->references = 1;
    int error = is_cuda ? start_proxy(info, &object->proxy) : 0;
    if (!error)
        error = publish(object);
    if (error)
        destroy(object);
    else
        *handle = object->handle;
    return error;
}

int enqueue_stream_create(MPI_Info info, MPIX_Stream *handle)
{
    return error_raise(&(struct origin){.call = "MPIX_Stream_create"}, create(info, handle));
}

static int free_stream(MPIX_Stream *handle)
{
    struct stream_object *object;
    if (!handle)
        return fail(MPI_ERR_ARG, "stream: is a null pointer");
    if (!is_ours(*handle) && host_has_streams())
        return host.X_Stream_free(handle);
    TRY(find(*handle, &object));
    pthread_mutex_lock(&mutex);
    map_remove(&objects, MAP_KEY(*handle));
    pthread_mutex_unlock(&mutex);
    int code = failure_or(MPI_SUCCESS, MPI_COMM_NULL, object->proxy);
    release(object);
    *handle = MPIX_STREAM_NULL;
    return code;
}

int enqueue_stream_free(const struct origin *origin, MPIX_Stream *handle)
{
    return error_raise(origin, free_stream(handle));
}

/* As in MPICH, the duplicate of a stream's communicator has that stream too. */
static int copy_attribute(MPI_Comm comm, int key, void *extra, void *value, void *copy, int *copied)
{
    (void)comm, (void)key, (void)extra;
    ((struct stream_object *)value)->references++;
    *(void **)copy = value;
    *copied = 1;
    return MPI_SUCCESS;
}

static int delete_attribute(MPI_Comm comm, int key, void *value, void *extra)
{
    (void)comm, (void)key, (void)extra;
    release(value);
    return MPI_SUCCESS;
}

static void free_key(void)
{
    int key = atomic_exchange(&comm_key, MPI_KEYVAL_INVALID);
    host.Comm_free_keyval(&key);
}

static int attach(MPI_Comm comm, struct stream_object *object)
{
    job_lock();
    int key = comm_key;
    int error = 0;
    if (key == MPI_KEYVAL_INVALID &&
        !(error = host.Comm_create_keyval(copy_attribute, delete_attribute, &key, NULL))) {
        comm_key = key;
        job_on_finalize(free_key);
    }
    job_unlock();
    TRY(error);
    TRY(host.Comm_set_attr(comm, key, object));
    object->references++;
    return 0;
}

static int attached_to(MPI_Comm comm, struct stream_object **object)
{
    int found = 0;
    if (comm == MPI_COMM_NULL)
        return fail(MPI_ERR_COMM, "comm: is MPI_COMM_NULL");
    if (comm_key != MPI_KEYVAL_INVALID)
        TRY(host.Comm_get_attr(comm, comm_key, object, &found));
    if (!found)
        *object = NULL;
    return 0;
}

/* Other ranks may have passed streams of the host's own, so all go through its call if it has one.
 */
static int create_comm(MPI_Comm comm, MPIX_Stream handle, MPI_Comm *created)
{
    struct stream_object *object = NULL, *inherited;
    if (is_ours(handle) || (handle != MPIX_STREAM_NULL && !host_has_streams()))
        TRY(find(handle, &object));
    TRY(BLOCKING(host_has_streams()
                     ? host.X_Stream_comm_create(comm, enqueue_host_stream(handle), created)
                     : host.Comm_dup(comm, created)));
    if (object)
        return attach(*created, object);
    TRY(attached_to(*created, &inherited));
    return inherited ? host.Comm_delete_attr(*created, comm_key) : 0;
}

int enqueue_comm_create(const struct origin *origin, MPI_Comm comm, MPIX_Stream handle,
                        MPI_Comm *created)
{
    return error_raise(origin, create_comm(comm, handle, created));
}

static int get_stream(MPI_Comm comm, int index, MPIX_Stream *handle)
{
    struct stream_object *object;
    TRY(attached_to(comm, &object));
    if (!object && host_has_streams())
        return host.X_Comm_get_stream(comm, index, handle);
    if (!handle)
        return fail(MPI_ERR_ARG, "stream: is a null pointer");
    *handle = object && index == 0 ? object->handle : MPIX_STREAM_NULL;
    return 0;
}

int enqueue_comm_get_stream(const struct origin *origin, MPI_Comm comm, int index,
                            MPIX_Stream *handle)
{
    return error_raise(origin, get_stream(comm, index, handle));
}

int proxy_of_stream(MPIX_Stream handle, struct proxy **proxy)
{
    struct stream_object *object;
    TRY(find(handle, &object));
    *proxy = object->proxy;
    return *proxy ? 0
                  : fail(MPI_ERR_ARG, "stream: has no CUDA stream; create it with the info key "
                                      "\"type\" set to \"cudaStream_t\"");
}

int proxy_of_comm(MPI_Comm comm, struct proxy **proxy, struct bounce_place *place)
{
    struct stream_object *object;
    TRY(attached_to(comm, &object));
    *proxy = object ? object->proxy : NULL;
    return *proxy ? proxy_locate(*proxy, place)
                  : fail(MPI_ERR_COMM, "comm: has no CUDA stream; make it with "
                                       "MPIX_Stream_comm_create, from a stream whose \"type\" is "
                                       "\"cudaStream_t\"");
}
