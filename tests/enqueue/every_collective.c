/* Every persistent collective, started on a stream, on four ranks. */
#include "../coll/trial.h"
#include "queue.h"

static struct queue queue;

static int run_on_stream(MPI_Request *request)
{
    int result = MPIX_Start_enqueue(request, queue.stream);
    if (result == MPI_SUCCESS)
        result = MPIX_Wait_enqueue(request, MPI_STATUS_IGNORE);
    queue_finish(&queue);
    return result;
}

/* On this grid each rank lacks two neighbours, and some lack one between the two that they have. */
static void every_collective_gives_its_result(void)
{
    MPI_Comm grid;
    MPI_Cart_create(MPI_COMM_WORLD, 2, (int[]){2, 2}, (int[]){false, false}, false, &grid);
    queue = queue_new();
    for (enum collective each = 0; each < COLLECTIVES; each++) {
        struct trial trial = trial_large(each, MEM_DEVICE);
        trial.form = PERSISTENT;
        trial.comm = grid;
        trial.start = run_on_stream;
        for (int in_place = 0; in_place <= collective_has_in_place(each); in_place++) {
            trial.in_place = in_place;
            trial_run(&trial);
        }
    }
    queue_free(&queue);
    MPI_Comm_free(&grid);
}

TEST_MAIN_THREADED(TEST_CASE(every_collective_gives_its_result))
