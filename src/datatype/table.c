#include "datatype/table.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "core/sizes.h"
#include "device/heap.h"

/* CUDA queues an upload from pageable memory up to this size, and may wait for a larger one. */
#define UPLOAD_PIECE ((size_t)64 << 10)

struct table {
    struct table *next;
    struct context *context;
    struct heap_block block;
    struct mark uploaded;
    bool used[STREAM_COUNT];
    struct mark last_use[STREAM_COUNT]; /* set on retirement */
};

static struct table *retired; /* guarded by the job lock */

static bool is_idle(struct table *table, bool wait)
{
    bool alive = context_is_alive(table->context);
    for (int role = 0; role < STREAM_COUNT; role++) {
        struct mark *mark = &table->last_use[role];
        if (!alive)
            mark_drop(mark);
        else if (wait)
            mark_wait(mark);
        else
            mark_poll(mark);
        if (!mark_passed(mark))
            return false;
    }
    return true;
}

static void reap(bool wait)
{
    for (struct table **link = &retired; *link;) {
        struct table *table = *link;
        if (!is_idle(table, wait)) {
            link = &table->next;
            continue;
        }
        *link = table->next;
        heap_give(&table->block);
        free(table);
    }
}

static size_t node_bytes(const struct layout *layout)
{
    return layout->node_count * sizeof *layout->nodes;
}

static size_t entry_bytes(const struct layout *layout)
{
    return layout->entry_count * sizeof *layout->entries;
}

/* Unlike the others, this stream never waits for the program's work. */
static struct stream *upload_stream(const struct table *table)
{
    return &table->context->streams[STREAM_UP];
}

static int upload_part(const struct table *table, size_t offset, const void *part, size_t bytes)
{
    struct spot to = {table->block.at + offset, PLACE_DEVICE};
    struct spot from = {(char *)part, PLACE_PAGEABLE};
    for (size_t done = 0; done < bytes; done += UPLOAD_PIECE)
        TRY(stream_copy(upload_stream(table), spot_plus(to, done), spot_plus(from, done),
                        smaller(bytes - done, UPLOAD_PIECE)));
    return 0;
}

static int upload(struct table *table, const struct layout *layout)
{
    table->used[STREAM_UP] = true;
    TRY(upload_part(table, 0, layout->nodes, node_bytes(layout)));
    TRY(upload_part(table, node_bytes(layout), layout->entries, entry_bytes(layout)));
    return stream_mark_event(upload_stream(table), &table->uploaded);
}

/* A mark that has failed looks passed to later users, so the upload must have ended by then. */
static int poll_upload(struct table *table)
{
    int error = mark_poll(&table->uploaded);
    return error ? error_first(error, stream_wait(upload_stream(table))) : 0;
}

/* Leaves `*made` NULL if memory is short. */
static int make(const struct layout *layout, struct stream *stream, struct table **made)
{
    reap(false);
    struct table *table = calloc(1, sizeof *table);
    if (!table ||
        !heap_take(stream->context, node_bytes(layout) + entry_bytes(layout), &table->block)) {
        free(table);
        return 0;
    }
    table->context = stream->context;
    int error = upload(table, layout);
    if (error) {
        stream_wait(upload_stream(table));
        heap_give(&table->block);
        free(table);
        return error;
    }
    *made = table;
    return 0;
}

static struct table **link_for(struct table **tables, const struct context *context)
{
    while (*tables && (*tables)->context != context)
        tables = &(*tables)->next;
    return tables;
}

static int follow_upload(struct table *table, struct stream *stream)
{
    TRY(poll_upload(table));
    return stream_follow(stream, &table->uploaded);
}

int table_get(struct table **tables, const struct layout *layout, struct stream *stream,
              struct table_address *address)
{
    job_lock();
    tables = link_for(tables, stream->context);
    int error = *tables ? 0 : make(layout, stream, tables);
    struct table *table = *tables;
    *address = (struct table_address){0};
    if (table) {
        error = follow_upload(table, stream);
        table->used[stream - stream->context->streams] = true;
        address->nodes = (const struct layout_node *)table->block.at;
        address->entries = (const struct entry *)(table->block.at + node_bytes(layout));
    }
    job_unlock();
    return error;
}

int table_mark_upload(struct table **tables, const struct context *context, struct mark *mark)
{
    *mark = (struct mark){0};
    job_lock();
    struct table *table = *link_for(tables, context);
    int error = table ? poll_upload(table) : 0;
    if (table && !mark_passed(&table->uploaded))
        error = stream_mark_event(upload_stream(table), mark);
    job_unlock();
    return error;
}

void tables_retire(struct table **tables)
{
    job_lock();
    while (*tables) {
        struct table *table = *tables;
        bool alive = context_is_alive(table->context);
        mark_drop(&table->uploaded);
        for (int role = 0; alive && role < STREAM_COUNT; role++) {
            struct stream *stream = &table->context->streams[role];
            if (table->used[role] && stream_mark(stream, &table->last_use[role]) != 0)
                stream_wait(stream);
        }
        *tables = table->next;
        table->next = retired;
        retired = table;
    }
    reap(false);
    job_unlock();
}

void tables_finish(void)
{
    job_lock();
    reap(true);
    job_unlock();
}
