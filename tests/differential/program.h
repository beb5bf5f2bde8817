/* Random MPI programs whose results do not depend on timing.
 *
 * Every rank draws the same steps from the seed and performs its own part of each. A step waits
 * only for what an earlier step, or the same one, has started, so no program can deadlock. Each
 * finished operation leaves a line in trace.RANK, which tests/run compares with the trace of the
 * same program on host buffers without gpumpi.
 */
#ifndef GPUMPI_TESTS_DIFFERENTIAL_PROGRAM_H
#define GPUMPI_TESTS_DIFFERENTIAL_PROGRAM_H

#include "../support/harness.h"

#define MAX_RANKS 8
#define COMMS 2

/* The ranks of MPI_COMM_WORLD: as a ring or a line, and reversed. */
extern MPI_Comm comms[COMMS];
int rank_in(int comm, int world_rank);

/* Draws. Every rank must make the same ones, whether or not it takes part in the step. */

void draw_from(uint64_t seed);
int draw(int choices);
bool chance(int percent);
size_t draw_size(void);
enum mem_kind draw_kind(void);
/* One kind for each rank, of which this rank's is returned. */
enum mem_kind draw_own_kind(void);

/* A buffer argument, described apart from its making so that every rank can draw it. */
struct shape {
    enum {
        ELEMENT_BYTE,
        ELEMENT_INT,
        ELEMENT_DOUBLE,
        ELEMENT_RECORD,
        ELEMENTS
    } element;
    enum {
        LAYOUT_PLAIN,
        LAYOUT_BLOCKS,        /* evenly spaced, then what is left over */
        LAYOUT_LEFTOVER_FIRST /* the same, with the last data at the lowest address */
    } layout;
    int elements;
    int block; /* in elements */
    int gap;   /* in elements */
};

struct shape draw_shape(size_t bytes);
/* Another layout for the same signature, with `spare` more elements. */
struct shape draw_shape_like(struct shape shape, int spare);

/* One rank's part in an operation that has been started. */
struct operation {
    char label[200];
    struct buffer buffers[2]; /* those in use have data; all are traced */
    MPI_Datatype type;        /* of buffers[0] */
    int count;
    MPI_Request request;
    bool persistent, collective;
    bool has_status;
    MPI_Status status;
    uint64_t digest;
};

/* Makes the operation's first buffer, patterned, and its type and count. */
void operation_begin(struct operation *operation, struct shape shape, enum mem_kind kind);

/* Adds to the label. */
void operation_describe(struct operation *operation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Collective, outside any epoch. Makes an erroneous one-sided call, and adds its outcome. */
void operation_access_wrongly(struct operation *operation, void *own, int target, MPI_Win win);

/* Call the moment that MPI reports completion: takes the digest and overwrites the buffers. */
void operation_completed(struct operation *operation);

/* Writes the trace line and frees everything. */
void operation_end(struct operation *operation);

/* Returns a slot for a rank's operation. On that rank only, the caller then starts it. */
struct operation *pending_add(int rank);
/* Allows later steps to wait for it. */
void pending_ready(struct operation *operation);
bool pending_has_room(void);
void step_complete(int rank, bool all);

/* The steps. */
void step_new_message(void);
/* Starts the missing half of a message; returns false if there is none. */
bool step_other_half(void);
void step_sendrecv(void);
/* These come last: MPICH 4.0 leaves a truncation's error in a request that it then reuses. */
void step_errors(void);
void step_collective(void);
void step_window(void);
/* Call it between the other two, which are collective. */
void step_enqueued(void);
void enqueued_open(void);
void enqueued_close(void);

extern unsigned long long current_seed;
extern int current_step;
void trace_open(void);
/* Returns how many operations this rank has traced. */
long trace_close(void);

#endif
