#include "enqueue/sequence.h"

#include <stdlib.h>

int sequence_create(struct context *context, struct sequence **sequence)
{
    struct sequence *made = malloc(sizeof *made);
    if (!made)
        return fail_no_memory();
    *made = (struct sequence){.mutex = PTHREAD_MUTEX_INITIALIZER, .owners = 1};
    TAILQ_INIT(&made->steps);
    if (!pool_take_pinned(context, sizeof *made->word, &made->block)) {
        free(made);
        return fail(MPI_ERR_NO_MEM, "no pinned memory is left for the word that a stream waits on; "
                                    "raise GPUMPI_PINNED_LIMIT");
    }
    made->word = (_Atomic uint32_t *)made->block.spot.at;
    *made->word = 0;
    *sequence = made;
    return 0;
}

static void disown(void *argument)
{
    struct sequence *sequence = argument;
    if (--sequence->owners == 0)
        free(sequence);
}

int sequence_tie_to_graph(struct sequence *sequence, struct stream *stream,
                          const struct graph_capture *capture)
{
    sequence->captured = true;
    sequence->capture_id = capture->id;
    sequence->owners++;
    return user_stream_tie_to_graph(stream, capture, disown, sequence);
}

static void drop(struct sequence *sequence, struct sequence_step *step)
{
    pthread_mutex_lock(&sequence->mutex);
    TAILQ_REMOVE(&sequence->steps, step, link);
    pthread_mutex_unlock(&sequence->mutex);
    for (int index = 0; index < step->count; index++)
        task_release(step->entries[index].task);
    free(step);
    sequence->length--;
}

void sequence_destroy(struct sequence *sequence)
{
    for (struct sequence_step *step = TAILQ_FIRST(&sequence->steps), *next; step; step = next) {
        next = TAILQ_NEXT(step, link);
        drop(sequence, step);
    }
    pool_give(&sequence->block, 0);
    disown(sequence);
}

/* Every captured step holds the stream. The proxy could not tell otherwise whether one graph's last
 * step came before or after what followed the graph. */
int sequence_append(struct sequence *sequence, struct stream *stream, unsigned actions, int count,
                    const struct sequence_entry *entries)
{
    struct sequence_step *step = malloc(sizeof *step + (size_t)count * sizeof *entries);
    if (!step)
        return fail_no_memory();
    bool holds = sequence->captured || (actions & (SEQUENCE_WAITS | SEQUENCE_OPENS_GATES));
    for (int index = 0; (actions & SEQUENCE_STARTS) && index < count; index++)
        holds |= entries[index].task->start_holds;
    uint32_t number = sequence->appended = sequence->appended % UINT32_MAX + 1;
    *step = (struct sequence_step){
        .number = number, .actions = actions, .holds = holds, .count = count};
    for (int index = 0; index < count; index++) {
        step->entries[index] = entries[index];
        task_hold(entries[index].task);
    }
    sequence->length++;
    pthread_mutex_lock(&sequence->mutex);
    TAILQ_INSERT_TAIL(&sequence->steps, step, link);
    pthread_mutex_unlock(&sequence->mutex);

    int error = user_stream_signal(stream, sequence->word, number, holds);
    if (error)
        drop(sequence, step);
    return error;
}

/* A graph's steps come in turn, unless the program has rearranged it. */
static struct sequence_step *find_captured(const struct sequence *sequence, uint32_t number)
{
    struct sequence_step *step = sequence->previous ? TAILQ_NEXT(sequence->previous, link) : NULL;
    if (step && step->number == number)
        return step;
    for (step = TAILQ_FIRST(&sequence->steps); step && step->number != number;)
        step = TAILQ_NEXT(step, link);
    return step;
}

bool sequence_take(struct sequence *sequence)
{
    uint32_t announced = atomic_load_explicit(sequence->word, memory_order_acquire);
    if (sequence->current || announced == 0 || announced == sequence->taken)
        return false;
    pthread_mutex_lock(&sequence->mutex);
    sequence->current =
        sequence->captured ? find_captured(sequence, announced) : TAILQ_FIRST(&sequence->steps);
    pthread_mutex_unlock(&sequence->mutex);
    if (sequence->current)
        sequence->taken = sequence->current->number;
    return sequence->current != NULL;
}

void sequence_finish(struct sequence *sequence)
{
    struct sequence_step *step = sequence->current;
    sequence->current = NULL;
    if (step->holds) {
        sequence->taken = 0;
        atomic_store(sequence->word, 0);
    }
    if (sequence->captured)
        sequence->previous = step;
    else
        drop(sequence, step);
}
