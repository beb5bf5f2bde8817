#include "graph.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "stream.h"

struct graph_node {
    struct graph_node *next;
    CUresult (*run)(const void *data);
    CUhostFn function;
    void *argument;
    size_t bytes;
    alignas(max_align_t) char data[];
};

struct user_object {
    CUhostFn destroy;
    void *argument;
    unsigned references;
};

/* Some of a user object's references, which a graph owns. */
struct retained {
    struct retained *next;
    struct user_object *object;
    unsigned count;
};

struct graph {
    uint64_t id;
    unsigned references; /* the graph's handle, executable graphs, and launches under way */
    struct graph_node *first, **end;
    struct retained *retained;
};

CUresult graph_create(struct graph **graph)
{
    static uint64_t graphs;
    *graph = malloc(sizeof **graph);
    if (!*graph)
        return CUDA_ERROR_OUT_OF_MEMORY;
    **graph = (struct graph){.id = ++graphs, .references = 1, .end = &(*graph)->first};
    return CUDA_SUCCESS;
}

uint64_t graph_id(const struct graph *graph)
{
    return graph->id;
}

CUresult graph_record(struct graph *graph, CUresult (*run)(const void *data), CUhostFn function,
                      void *argument, const void *data, size_t bytes)
{
    if (!run && !function)
        return CUDA_SUCCESS;
    struct graph_node *node = malloc(sizeof *node + bytes);
    if (!node)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *node = (struct graph_node){NULL, run, function, argument, bytes};
    if (bytes)
        memcpy(node->data, data, bytes);
    *graph->end = node;
    graph->end = &node->next;
    return CUDA_SUCCESS;
}

static void *destroy_object(void *argument)
{
    struct user_object *object = argument;
    in_host_function = true;
    object->destroy(object->argument);
    free(object);
    return NULL;
}

/* As on hardware, the destructor runs later, on another thread. */
static void release_object(struct user_object *object, unsigned count)
{
    pthread_t thread;
    if (count > object->references)
        misuse("a user object was released more often than it was retained");
    if ((object->references -= count))
        return;
    if (pthread_create(&thread, NULL, destroy_object, object) != 0)
        misuse("cannot start a thread for a user object's destructor");
    pthread_detach(thread);
}

void graph_release(struct graph *graph)
{
    if (--graph->references)
        return;
    for (struct graph_node *node = graph->first, *next; node; node = next) {
        next = node->next;
        free(node);
    }
    for (struct retained *each = graph->retained, *next; each; each = next) {
        next = each->next;
        release_object(each->object, each->count);
        free(each);
    }
    free(graph);
}

CUresult cuUserObjectCreate(CUuserObject *object_out, void *ptr, CUhostFn destroy,
                            unsigned initialRefcount, unsigned flags)
{
    DRIVER_CALL(NEEDS_INIT);
    if (!destroy || !initialRefcount || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return CUDA_ERROR_INVALID_VALUE;
    struct user_object *object = malloc(sizeof *object);
    if (!object)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *object = (struct user_object){destroy, ptr, initialRefcount};
    *object_out = (CUuserObject)object;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    DRIVER_CALL(NEEDS_INIT);
    release_object((struct user_object *)object, count);
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    DRIVER_CALL(NEEDS_INIT);
    struct graph *owner = (struct graph *)graph;
    struct retained *retained = malloc(sizeof *retained);
    if (!retained)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *retained = (struct retained){owner->retained, (struct user_object *)object, count};
    owner->retained = retained;
    if (!(flags & CU_GRAPH_USER_OBJECT_MOVE))
        retained->object->references += count;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    if (!hGraph || flags)
        return hGraph ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_INVALID_VALUE;
    ((struct graph *)hGraph)->references++;
    *phGraphExec = (CUgraphExec)hGraph;
    return CUDA_SUCCESS;
}

struct graph_launch {
    struct graph *graph;
};

static CUresult end_launch(const void *data)
{
    graph_release(((const struct graph_launch *)data)->graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct graph_launch launch = {(struct graph *)hGraphExec};
    struct stream *stream;
    if (!launch.graph)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(stream_use(hStream, &stream));
    if (stream->capture != CU_STREAM_CAPTURE_STATUS_NONE)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    for (const struct graph_node *node = launch.graph->first; node; node = node->next)
        TRY(node->run ? schedule_work(stream, node->run, node->data, node->bytes)
                      : schedule_host_function(stream, node->function, node->argument));
    TRY(schedule_work(stream, end_launch, &launch, sizeof launch));
    launch.graph->references++;
    return CUDA_SUCCESS;
}

static CUresult destroy_handle(void *handle)
{
    if (!handle)
        return CUDA_ERROR_INVALID_VALUE;
    graph_release(handle);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    DRIVER_CALL(NEEDS_INIT);
    return destroy_handle(hGraph);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    DRIVER_CALL(NEEDS_INIT);
    return destroy_handle(hGraphExec);
}
