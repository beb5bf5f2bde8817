#include "pipeline/chunks.h"

#include <assert.h>

#include "core/recycler.h"
#include "core/sizes.h"
#include "pipeline/progress.h"

static struct recycler spare_chunks; /* under the job lock */

void chunks_open(struct chunks *chunks, const struct chunk_plan *plan)
{
    *chunks = (struct chunks){.plan = *plan, .next = plan->start};
    STAILQ_INIT(&chunks->queue);
    STAILQ_INIT(&chunks->reserve);
    while (plan->stages[chunks->stage_count].begin)
        chunks->stage_count++;
    assert(chunks->stage_count <= CHUNK_MOST_STAGES);
}

void chunks_stop(struct chunks *chunks)
{
    chunks->plan.end = chunks->next;
}

void chunks_fail(struct chunks *chunks, int error)
{
    if (!error)
        return;
    if (!chunks->error && chunks->plan.origin)
        error_print(chunks->plan.origin, error);
    chunks->error = error_first(chunks->error, error);
    for (int index = 0; index < 2; index++)
        if (chunks->plan.streams[index])
            stream_wait(chunks->plan.streams[index]);
    for (int stage = 0; stage < chunks->stage_count; stage++)
        if (chunks->plan.stages[stage].despite_error)
            return;
    chunks_stop(chunks);
}

int chunks_host_error(int result)
{
    return error_of_host(result, "the host MPI could not move a chunk of the data");
}

static void destroy(const struct chunks *chunks, struct chunk *chunk)
{
    job_lock();
    pool_give(&chunk->out, chunks->plan.out.bytes);
    pool_give(&chunk->in, chunks->plan.in.bytes);
    pool_give(&chunk->notes, chunks->plan.note_bytes);
    recycler_give(&spare_chunks, chunk);
    job_unlock();
}

/* Unless it is `needed`, a buffer that cannot be pinned is better waited for. */
static int take_buffer(const struct chunk_buffer *buffer, bool needed, struct block *block)
{
    if (buffer->bytes == 0 ||
        (buffer->context && pool_take_pinned(buffer->context, buffer->bytes, block)))
        return 0;
    if (buffer->context && !needed)
        return CHUNK_NOT_YET;
    if (buffer->must_be_pinned)
        return fail(MPI_ERR_NO_MEM, "cannot pin %zu bytes; raise GPUMPI_PINNED_LIMIT",
                    buffer->bytes);
    if (needed)
        return pool_take(NULL, buffer->bytes, block);
    return pool_take_pageable(buffer->bytes, block) ? 0 : fail_no_memory();
}

static int add_to_reserve(struct chunks *chunks, bool needed)
{
    job_lock();
    struct chunk *chunk = recycler_take(&spare_chunks, sizeof *chunk);
    job_unlock();
    if (!chunk)
        return fail_no_memory();
    *chunk = (struct chunk){.request = MPI_REQUEST_NULL};
    int error = take_buffer(&chunks->plan.out, needed, &chunk->out);
    if (!error)
        error = take_buffer(&chunks->plan.in, needed, &chunk->in);
    if (!error && chunks->plan.note_bytes)
        error = pool_take(NULL, chunks->plan.note_bytes, &chunk->notes);
    if (error)
        destroy(chunks, chunk);
    else
        STAILQ_INSERT_HEAD(&chunks->reserve, chunk, link);
    return error;
}

int chunks_reserve(struct chunks *chunks)
{
    const struct chunk_plan *plan = &chunks->plan;
    size_t at = plan->start;
    for (unsigned taken = 0; taken < plan->window && at < plan->end; taken++, at += plan->step) {
        int error = add_to_reserve(chunks, true);
        if (error)
            return taken ? 0 : error;
    }
    return 0;
}

static bool has_spare_chunk(struct chunks *chunks)
{
    int error = STAILQ_EMPTY(&chunks->reserve) ? add_to_reserve(chunks, !chunks->in_flight) : 0;
    if (error && chunks->in_flight) {
        chunks->plan.window = chunks->in_flight;
        /* With no memory of any kind, only the host can free a buffer. */
        progress_host_is_at_rest = progress_host_is_at_rest && error == CHUNK_NOT_YET;
    } else if (error) {
        chunks_fail(chunks, error);
        chunks_stop(chunks);
    }
    return !error;
}

static bool cut_chunk(struct chunks *chunks)
{
    const struct chunk_plan *plan = &chunks->plan;
    if (chunks->next >= plan->end || chunks->in_flight >= plan->window || !has_spare_chunk(chunks))
        return false;
    struct chunk *chunk = STAILQ_FIRST(&chunks->reserve);
    STAILQ_REMOVE_HEAD(&chunks->reserve, link);
    STAILQ_INSERT_TAIL(&chunks->queue, chunk, link);
    chunk->index = chunks->begun++;
    chunk->offset = chunks->next;
    chunk->bytes = smaller(plan->step, plan->end - chunks->next);
    chunks->next += chunk->bytes;
    chunks->in_flight++;
    for (int stage = 0; stage <= chunks->stage_count; stage++)
        if (!chunks->before[stage])
            chunks->before[stage] = chunk;
    return true;
}

static bool is_idle(struct chunks *chunks, struct chunk *chunk)
{
    chunks_fail(chunks, mark_poll(&chunk->mark));
    if (!mark_passed(&chunk->mark))
        return false;
    if (chunk->request == MPI_REQUEST_NULL)
        return true;
    if (!progress_may_call_host())
        return false;
    int done = 0;
    int result = progress_test(&chunk->request, &done, &chunk->status);
    if (result != MPI_SUCCESS)
        chunk->request = MPI_REQUEST_NULL;
    chunks_fail(chunks, chunks_host_error(result));
    return chunk->request == MPI_REQUEST_NULL;
}

/* The chunk whose turn it is to begin the stage, if it has finished the one before. */
static struct chunk *next_for(struct chunks *chunks, int stage)
{
    if (stage == 0 && !chunks->before[0])
        cut_chunk(chunks);
    struct chunk *chunk = chunks->before[stage];
    if (!chunk || stage == 0)
        return chunk;
    return chunks_any_before(chunks, stage) && is_idle(chunks, chunk) ? chunk : NULL;
}

static bool begin_one(struct chunks *chunks, int index)
{
    const struct chunk_stage *stage = &chunks->plan.stages[index];
    struct chunk *chunk = next_for(chunks, index);
    if (!chunk)
        return false;
    int result =
        !chunks->error || stage->despite_error ? stage->begin(chunks->plan.user, chunk) : 0;
    if (result == CHUNK_NOT_YET)
        return false;
    chunks_fail(chunks, result);
    chunks->before[index] = STAILQ_NEXT(chunk, link);
    chunks->moves++;
    return true;
}

static bool retire_one(struct chunks *chunks)
{
    struct chunk *chunk = next_for(chunks, chunks->stage_count);
    if (!chunk)
        return false;
    chunks->before[chunks->stage_count] = STAILQ_NEXT(chunk, link);
    STAILQ_REMOVE_HEAD(&chunks->queue, link);
    chunks->in_flight--;
    chunks->moves++;
    if (chunks->next < chunks->plan.end)
        STAILQ_INSERT_HEAD(&chunks->reserve, chunk, link);
    else
        destroy(chunks, chunk);
    return true;
}

static bool move_without_host(struct chunks *chunks)
{
    uint64_t before = chunks->moves;
    for (int stage = 0; stage < chunks->stage_count; stage++)
        while (!chunks->plan.stages[stage].calls_host && begin_one(chunks, stage))
            continue;
    while (retire_one(chunks))
        continue;
    return chunks->moves != before;
}

static bool call_host_once(struct chunks *chunks)
{
    for (int stage = chunks->stage_count - 1; stage >= 0 && progress_may_call_host(); stage--)
        if (chunks->plan.stages[stage].calls_host && begin_one(chunks, stage))
            return true;
    return false;
}

static bool has_ended(const struct chunks *chunks)
{
    return chunks->next >= chunks->plan.end && !chunks->in_flight;
}

bool chunks_advance(struct chunks *chunks)
{
    while (!has_ended(chunks) && (move_without_host(chunks) || call_host_once(chunks)))
        continue;
    return has_ended(chunks);
}

void chunks_spill(struct chunks *chunks)
{
    chunks->plan.window = CHUNKS_UNLIMITED;
    chunks->plan.out.context = chunks->plan.in.context = NULL;
}

bool chunks_spill_rest(struct chunks *chunks)
{
    bool holds_back = chunks->plan.window != CHUNKS_UNLIMITED && chunks->next < chunks->plan.end;
    if (holds_back)
        chunks_spill(chunks);
    return holds_back;
}

int chunks_close(struct chunks *chunks)
{
    assert(!chunks->in_flight);
    for (struct chunk *chunk; (chunk = STAILQ_FIRST(&chunks->reserve));) {
        STAILQ_REMOVE_HEAD(&chunks->reserve, link);
        destroy(chunks, chunk);
    }
    return chunks->error;
}

int chunks_run(struct chunks *chunks)
{
    for (unsigned turns = 0; !chunks_advance(chunks);)
        job_relax(&turns);
    return chunks_close(chunks);
}
