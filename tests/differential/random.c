/* Runs the random programs of seeds SEED to SEED + PROGRAMS - 1. See program.h. */
#include <stdio.h>
#include <stdlib.h>

#include "program.h"

#define STEPS 150
#define ERROR_STEPS 20
#define ATTACHED_SIZE (256 << 20)

MPI_Comm comms[COMMS];
unsigned long long current_seed;
int current_step;

/* With ENQUEUED set, some steps use a stream. That needs MPI_THREAD_MULTIPLE, at which Open MPI
 * 4.1.4 makes no window over TCP, so there are none. */
static bool enqueues;

int rank_in(int comm, int world_rank)
{
    return comm == 0 ? world_rank : test_ranks - 1 - world_rank;
}

static void take_step(void)
{
    int step = draw(100);
    if (getenv("ONLY_WINDOWS")) {
        step_window();
        return;
    }
    if (enqueues && chance(20))
        step_enqueued();
    else if (step < 20 || !pending_has_room())
        step_complete(draw(test_ranks), false);
    else if (step < 58)
        step_new_message();
    else if (step < 82)
        step_other_half();
    else if (step < 86)
        step_sendrecv();
    else if (step < 93)
        step_collective();
    else if (step < 99 || enqueues)
        MPI_Barrier(MPI_COMM_WORLD);
    else
        step_window();
}

static void run_program(void *attached)
{
    int attached_size = ATTACHED_SIZE;
    draw_from(current_seed);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &test_ranks, &(int){test_ranks > 2}, false, &comms[0]);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -test_rank, &comms[1]);
    MPI_Buffer_attach(attached, attached_size);
    for (current_step = 0; current_step < STEPS; current_step++)
        take_step();
    while (step_other_half())
        current_step++;
    for (int rank = 0; rank < test_ranks; rank++)
        step_complete(rank, true);
    MPI_Buffer_detach(&attached, &attached_size);
    for (int i = 0; i < COMMS; i++)
        MPI_Comm_free(&comms[i]);
}

static unsigned long long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 1;
}

static void random_programs_match_plain_mpi(void)
{
    if (!EXPECT(test_ranks >= 2 && test_ranks <= MAX_RANKS))
        return;
    void *attached = test_alloc(ATTACHED_SIZE);
    trace_open();
    if (enqueues)
        enqueued_open();
    for (unsigned long long i = 0; i < setting("PROGRAMS"); i++) {
        current_seed = setting("SEED") + i;
        run_program(attached);
    }
    for (int last = current_step + ERROR_STEPS; current_step < last; current_step++)
        step_errors();
    if (enqueues)
        enqueued_close();
    long operations = trace_close();
    MPI_Allreduce(MPI_IN_PLACE, &operations, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (test_rank == 0)
        printf("%ld operations\n", operations);
    EXPECT(operations > 0);
    free(attached);
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {TEST_CASE(random_programs_match_plain_mpi)};
    enqueues = getenv("ENQUEUED") != NULL;
    int level = enqueues ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    return test_main(argc, argv, level, cases, LENGTH(cases));
}
