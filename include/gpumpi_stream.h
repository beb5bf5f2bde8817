/* MPI calls ordered on a CUDA stream. Programs get these by including <mpi-ext.h>; docs/streams.md
 * explains them.
 */
#ifndef GPUMPI_STREAM_H
#define GPUMPI_STREAM_H

#include <mpi.h>

/* For #ifdef: gpumpi provides everything below. */
#define GPUMPI_STREAM_ENQUEUE 1

#ifdef __cplusplus
extern "C" {
#endif

/* Each function has a profiling name too. */
#ifndef GPUMPI_STREAM_LINKAGE
#define GPUMPI_STREAM_LINKAGE
#endif
#define GPUMPI_DECLARE(name, parameters)                                                           \
    GPUMPI_STREAM_LINKAGE int name parameters;                                                     \
    GPUMPI_STREAM_LINKAGE int P##name parameters

/* MPICH's interface, which its mpi.h has from version 4.1. */
#ifndef MPIX_STREAM_NULL
typedef int MPIX_Stream;
#define MPIX_STREAM_NULL ((MPIX_Stream)0x3c000000)

/* Stores `value_size` bytes, such as a cudaStream_t, as the text of an info value. */
GPUMPI_DECLARE(MPIX_Info_set_hex,
               (MPI_Info info, const char *key, const void *value, int value_size));

/* For a CUDA stream, `info` has "type" set to "cudaStream_t" and "value" to the stream. */
GPUMPI_DECLARE(MPIX_Stream_create, (MPI_Info info, MPIX_Stream *stream));
GPUMPI_DECLARE(MPIX_Stream_free, (MPIX_Stream * stream));

/* Duplicates `comm`. The calls below that are given the duplicate are ordered on `stream`. */
GPUMPI_DECLARE(MPIX_Stream_comm_create, (MPI_Comm comm, MPIX_Stream stream, MPI_Comm *newcomm));
GPUMPI_DECLARE(MPIX_Comm_get_stream, (MPI_Comm comm, int idx, MPIX_Stream *stream));

#define GPUMPI_DECLARE_ENQUEUES(suffix, count_type)                                                \
    GPUMPI_DECLARE(MPIX_Send_enqueue##suffix,                                                      \
                   (const void *buf, count_type count, MPI_Datatype datatype, int dest, int tag,   \
                    MPI_Comm comm));                                                               \
    GPUMPI_DECLARE(MPIX_Recv_enqueue##suffix,                                                      \
                   (void *buf, count_type count, MPI_Datatype datatype, int source, int tag,       \
                    MPI_Comm comm, MPI_Status *status));                                           \
    GPUMPI_DECLARE(MPIX_Isend_enqueue##suffix,                                                     \
                   (const void *buf, count_type count, MPI_Datatype datatype, int dest, int tag,   \
                    MPI_Comm comm, MPI_Request *request));                                         \
    GPUMPI_DECLARE(MPIX_Irecv_enqueue##suffix,                                                     \
                   (void *buf, count_type count, MPI_Datatype datatype, int source, int tag,       \
                    MPI_Comm comm, MPI_Request *request));                                         \
    GPUMPI_DECLARE(MPIX_Allreduce_enqueue##suffix,                                                 \
                   (const void *sendbuf, void *recvbuf, count_type count, MPI_Datatype datatype,   \
                    MPI_Op op, MPI_Comm comm))

GPUMPI_DECLARE_ENQUEUES(, int);
#if MPI_VERSION >= 4
GPUMPI_DECLARE_ENQUEUES(_c, MPI_Count);
#endif
#undef GPUMPI_DECLARE_ENQUEUES

/* A status is written when the stream gets here, so it must last until then. */
GPUMPI_DECLARE(MPIX_Wait_enqueue, (MPI_Request * request, MPI_Status *status));
GPUMPI_DECLARE(MPIX_Waitall_enqueue, (int count, MPI_Request requests[], MPI_Status *statuses));
#endif

/* gpumpi's own. They start persistent requests of any kind, made on any communicator, when `stream`
 * gets here. Complete those with MPIX_Wait_enqueue or MPIX_Waitall_enqueue. */
GPUMPI_DECLARE(MPIX_Start_enqueue, (MPI_Request * request, MPIX_Stream stream));
GPUMPI_DECLARE(MPIX_Startall_enqueue, (int count, MPI_Request requests[], MPIX_Stream stream));

#undef GPUMPI_DECLARE
#undef GPUMPI_STREAM_LINKAGE

#ifdef __cplusplus
}
#endif

#endif
