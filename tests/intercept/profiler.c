/* A PMPI profiler, preloaded or linked to a program. It wraps the calls that gpumpi itself needs
 * most, and prints how many of each it saw. */
#include <mpi.h>
#include <stdio.h>

static int sends, receives, waits, reductions, others;

int MPI_Send(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm)
{
    sends++;
    return PMPI_Send(buf, count, type, dest, tag, comm);
}

int MPI_Irecv(void *buf, int count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    receives++;
    return PMPI_Irecv(buf, count, type, source, tag, comm, request);
}

int MPI_Wait(MPI_Request *request, MPI_Status *status)
{
    waits++;
    return PMPI_Wait(request, status);
}

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm)
{
    reductions++;
    return PMPI_Allreduce(sendbuf, recvbuf, count, type, op, comm);
}

int MPI_Isend(const void *buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm,
              MPI_Request *request)
{
    others++;
    return PMPI_Isend(buf, count, type, dest, tag, comm, request);
}

int MPI_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    others++;
    return PMPI_Test(request, flag, status);
}

int MPI_Finalize(void)
{
    int code = PMPI_Finalize();
    printf("profiled: %d Send, %d Irecv, %d Wait, %d Allreduce, %d other\n", sends, receives, waits,
           reductions, others);
    return code;
}
