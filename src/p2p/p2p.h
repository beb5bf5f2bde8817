/* Point to point for any mix of host and device buffers. After the origin, each function takes the
 * arguments of the MPI function it is named after, and each raises its own errors.
 */
#ifndef GPUMPI_P2P_P2P_H
#define GPUMPI_P2P_P2P_H

#include <stdbool.h>
#include <stddef.h>

#include "core/error.h"

enum send_mode {
    SEND_STANDARD,
    SEND_BUFFERED,
    SEND_SYNCHRONOUS,
    SEND_READY
};

/* A buffer argument and its envelope. */
struct p2p_args {
    void *buffer;
    MPI_Count count;
    MPI_Datatype type;
    int peer;
    int tag;
    MPI_Comm comm;
};

#define P2P_ARGS(buffer, count, type, peer, tag, comm)                                             \
    (&(const struct p2p_args){(void *)(buffer), (count), (type), (peer), (tag), (comm)})

/* Call the first after datatype_start and shared_start, and the second at the end of MPI_Init. */
void p2p_start(void);
void p2p_join(void);

/* Call when the program gives a communicator an error handler. */
void p2p_expect_handlers(void);

/* The size of the process's buffer for buffered sends, or 0 once it is detached. */
void p2p_note_attached_buffer(MPI_Count bytes);
bool p2p_fits_attached_buffer(size_t bytes);

int p2p_send(const struct origin *origin, enum send_mode mode, const struct p2p_args *args);
int p2p_isend(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
              MPI_Request *request);
int p2p_send_init(const struct origin *origin, enum send_mode mode, const struct p2p_args *args,
                  MPI_Request *request);

int p2p_recv(const struct origin *origin, const struct p2p_args *args, MPI_Status *status);
int p2p_irecv(const struct origin *origin, const struct p2p_args *args, MPI_Request *request);
int p2p_recv_init(const struct origin *origin, const struct p2p_args *args, MPI_Request *request);

/* For a receive that gpumpi itself will start and test: its errors are raised on its communicator
 * whichever the host MPI. */
int p2p_own_recv_init(const struct origin *origin, const struct p2p_args *args,
                      MPI_Request *request);

/* Whether a request of the side table is an ordinary send, or receive, and if so its arguments. */
struct request;
bool p2p_is_send(const struct request *request, enum send_mode *mode, struct p2p_args *args);
bool p2p_is_receive(const struct request *request, struct p2p_args *args);

/* The _replace forms pass the same buffer on both sides, with `replace` set. */
int p2p_sendrecv(const struct origin *origin, const struct p2p_args *send,
                 const struct p2p_args *receive, bool replace, MPI_Status *status);
int p2p_isendrecv(const struct origin *origin, const struct p2p_args *send,
                  const struct p2p_args *receive, bool replace, MPI_Request *request);

/* A NULL `flag` makes these block. */
int p2p_probe(const struct origin *origin, int source, int tag, MPI_Comm comm, int *flag,
              MPI_Status *status);
int p2p_mprobe(const struct origin *origin, int source, int tag, MPI_Comm comm, int *flag,
               MPI_Message *message, MPI_Status *status);

int p2p_mrecv(const struct origin *origin, void *buffer, MPI_Count count, MPI_Datatype type,
              MPI_Message *message, MPI_Status *status);
int p2p_imrecv(const struct origin *origin, void *buffer, MPI_Count count, MPI_Datatype type,
               MPI_Message *message, MPI_Request *request);

/* `args->count` is per partition. These exist where the host has partitioned communication. */
int p2p_psend_init(const struct origin *origin, const struct p2p_args *args, int partitions,
                   MPI_Info info, MPI_Request *request);
int p2p_precv_init(const struct origin *origin, const struct p2p_args *args, int partitions,
                   MPI_Info info, MPI_Request *request);
int p2p_pready(int partition, MPI_Request request);
int p2p_pready_range(int low, int high, MPI_Request request);
int p2p_pready_list(int length, const int *partitions, MPI_Request request);
int p2p_parrived(MPI_Request request, int partition, int *flag);

/* Whether a request of the side table is a partitioned send; or a partitioned receive that gpumpi
 * stages, and if so its whole buffer. */
bool p2p_is_partitioned_send(const struct request *request);
bool p2p_is_staged_partitioned_receive(const struct request *request, struct p2p_args *args);

/* The next round of such a receive puts its packed bytes in `into`, which must outlast it. */
struct view;
void p2p_divert_partitions(struct request *request, const struct view *into);

#endif
