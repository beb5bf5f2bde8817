/* A file access of device memory, in chunks. While the host MPI reads or writes one, the GPU copies
 * the next ones out and, for a read, the previous ones back. Private to src/io.
 */
#ifndef GPUMPI_IO_TRANSFER_H
#define GPUMPI_IO_TRANSFER_H

#include "io/io.h"
#include "pipeline/chunks.h"

enum {
    FILE_CHUNK_BYTES = 4 << 20, /* a whole number of stripes on most parallel file systems */
    FILE_LEAST_WINDOW = 3,
    FILE_MOST_WHOLE_BYTES = FILE_LEAST_WINDOW * FILE_CHUNK_BYTES /* Chunks would save nothing. */
};

/* The owner sets the first eight fields and zeroes the rest. It must not be moved once started. */
struct file_transfer {
    struct origin origin; /* names the file */
    enum io_direction direction;
    bool nonblocking;
    bool collective; /* only if nonblocking */
    bool in_place;   /* A collective of host memory, which only waits its turn. */
    bool has_offset; /* If not, it uses the individual file pointer. */
    MPI_Offset offset;
    struct view view;
    struct datatype *etype; /* Offsets count these, and every access is a whole number of them. */
    MPI_Datatype unit;      /* what the host MPI is told that a chunk is made of */
    size_t unit_bytes;
    bool converts;    /* The file's representation is not `native`. */
    bool indivisible; /* All of it is one chunk. */
    /* Collective. The owner says when the host may be given the call, and asked about it. */
    bool may_post, may_test;
    MPI_Request in_host;
    struct file_pointer *pointer; /* kept for as long as it may disturb the host MPI's */
    struct mark user_work;
    struct chunks chunks;
    size_t accessed; /* the bytes that the host MPI has reported */
    bool cut_short;
};

/* Finds whether a call of the host MPI for each chunk would do the same as the program's one. */
int file_transfer_can_serve(struct file_transfer *transfer, bool *can);

/* How far one that can be served moves the file pointer. */
MPI_Offset file_transfer_length(const struct file_transfer *transfer);

/* Tells the report of an access that takes one image, if chunks would have needed less. */
void file_report_whole(const struct origin *origin, size_t bytes);

/* Opens `chunks`, without waiting for the GPU. A nonblocking one moves the file pointer now. */
int file_transfer_start(struct file_transfer *transfer);

/* Whether the host MPI has been given all of it, or never will be. */
bool file_transfer_is_posted(const struct file_transfer *transfer);

/* Once the chunks have ended: fills the status and returns the transfer's error. */
int file_transfer_end(struct file_transfer *transfer, MPI_Status *status);

void file_transfer_close(struct file_transfer *transfer);

/* Whether a collective of the file has yet to be given to the host MPI. */
bool file_has_unposted(MPI_File file);

/* Takes over a transfer that has not started, and leaves it to the engine. */
int file_request_start(struct file_transfer *transfer, MPI_Request *handle);

#endif
