/* The solver's steps as one CUDA graph, halo exchanges included. docs/streams.md goes through it.
 */
#ifndef EXAMPLES_HEAT_GRAPH_H
#define EXAMPLES_HEAT_GRAPH_H

#include <mpi-ext.h>

#include "heat.h"

static MPIX_Stream mpi_stream_for(cudaStream_t cuda)
{
    MPI_Info info;
    MPIX_Stream stream;
    MPI_Info_create(&info);
    MPI_Info_set(info, "type", "cudaStream_t");
    MPIX_Info_set_hex(info, "value", &cuda, sizeof cuda);
    MPIX_Stream_create(info, &stream);
    MPI_Info_free(&info);
    return stream;
}

/* What exchange_halos posts, as persistent requests. */
static void prepare_halos(double *heat, const side sides[6], MPI_Comm grid,
                          MPI_Request requests[12])
{
    for (int s = 0; s < 6; s++) {
        MPI_Recv_init(heat, 1, sides[s].halo, sides[s].neighbour, s ^ 1, grid, &requests[s]);
        MPI_Send_init(heat, 1, sides[s].face, sides[s].neighbour, s, grid, &requests[6 + s]);
    }
}

/* Returns a graph that takes the solver's next `steps` steps. Launch it once. */
static cudaGraphExec_t capture_steps(solver &part, int steps, cudaStream_t cuda)
{
    /* The two arrays take turns, so each has its own requests. */
    MPI_Request requests[2][12];
    MPIX_Stream stream = mpi_stream_for(cuda);
    prepare_halos(part.heat, part.sides, part.grid, requests[0]);
    prepare_halos(part.next, part.sides, part.grid, requests[1]);

    cudaGraph_t graph;
    cudaGraphExec_t launchable;
    CUDA(cudaStreamBeginCapture(cuda, cudaStreamCaptureModeGlobal));
    for (int step = 0; step < steps; step++) {
        MPIX_Startall_enqueue(12, requests[step % 2], stream);
        MPIX_Waitall_enqueue(12, requests[step % 2], MPI_STATUSES_IGNORE);
        part.compute(cuda);
    }
    CUDA(cudaStreamEndCapture(cuda, &graph));
    CUDA(cudaGraphInstantiate(&launchable, graph, 0));
    CUDA(cudaGraphDestroy(graph));

    /* The graph keeps what it needs of these. */
    for (auto &set : requests)
        for (MPI_Request &request : set)
            MPI_Request_free(&request);
    MPIX_Stream_free(&stream);
    return launchable;
}

#endif
