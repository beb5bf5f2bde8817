/* Describes MPI-IO calls to pipeline/call.h. The host MPI does all file access, on host images.
 *
 * A read's image starts as a copy of the buffer, because hosts report the full count for some reads
 * that meet the end of the file: the count alone does not say which bytes were written.
 */
#ifndef GPUMPI_IO_IO_H
#define GPUMPI_IO_IO_H

#include "io/pointer.h"
#include "pipeline/call.h"

enum io_direction {
    IO_READ, /* from the file */
    IO_WRITE
};

/* How many file calls this thread is in. Hosts come back into gpumpi from inside them, and may not
 * be given another then. IO_CALL counts the rest of the enclosing function as one. */
extern _Thread_local unsigned io_depth;

static inline void io_leave(const unsigned *outer_depth)
{
    io_depth = *outer_depth;
}

#define IO_CALL __attribute__((cleanup(io_leave), unused)) const unsigned io_outer = io_depth++

/* Stages the buffer whole, so the host MPI gets the very call that the program made. */
void io_whole(struct call *call, enum io_direction direction, struct buffer_arg buffer);

/* For independent calls: serves a large or nonblocking one in chunks, and stages the rest whole. A
 * NULL `offset` means the individual file pointer. A nonblocking form has no use for `status`. */
void io_independent(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                    const MPI_Offset *offset, MPI_Status *status);

/* The same for a nonblocking collective, which is one chunk. One of host memory queues behind those
 * that the host MPI has not been given yet. With an offset too it takes the file pointer, since
 * some hosts note where that is and later set it back. */
void io_collective(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                   const MPI_Offset *offset, struct file_pointer **held);

/* Gives the host MPI the nonblocking collectives that still wait for their downloads: those of one
 * file, or with MPI_FILE_NULL all. Every blocking file call begins with that, after IO_CALL. */
void io_post_collectives(MPI_File file);

/* The two halves of a split collective. The image is kept with the file in between. */
void io_begin(struct call *call, enum io_direction direction, struct buffer_arg buffer);
void io_end(struct call *call, void **buffer);

/* For a blocking collective with the individual file pointer, in place of io_whole; or with
 * `is_split` in place of io_begin. It releases the pointer if it can, since a peer may be waiting
 * for another thread to advance a collective that keeps it. */
void io_at_pointer(struct call *call, enum io_direction direction, struct buffer_arg buffer,
                   struct file_pointer **held, bool is_split, MPI_Status *status);

/* Ends the file's nonblocking accesses, for a call that changes or closes it. MPI asks the program
 * to have done that, but hosts let it wait afterwards. */
void io_finish_requests(MPI_File file, bool closing);

/* MPI_File_close: lets go of the image of a split collective that was never ended. */
void io_close(struct call *call, const MPI_File *file);

#endif
