#include "datatype/table.h"

#include <stdlib.h>

#include "core/error.h"
#include "core/job.h"
#include "device/heap.h"

struct table {
    struct table *next;
    struct context *context;
    struct heap_block block;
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

/* Waits, since any stream may use the table next. */
static int upload(const struct layout *layout, struct stream *stream, char *at)
{
    struct spot to = {at, PLACE_DEVICE};
    TRY(stream_copy(stream, to, (struct spot){(char *)layout->nodes, PLACE_PAGEABLE},
                    node_bytes(layout)));
    TRY(stream_copy(stream, spot_plus(to, node_bytes(layout)),
                    (struct spot){(char *)layout->entries, PLACE_PAGEABLE}, entry_bytes(layout)));
    return stream_wait(stream);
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
    int error = upload(layout, stream, table->block.at);
    if (error) {
        heap_give(&table->block);
        free(table);
        return error;
    }
    *made = table;
    return 0;
}

int table_get(struct table **tables, const struct layout *layout, struct stream *stream,
              struct table_address *address)
{
    job_lock();
    while (*tables && (*tables)->context != stream->context)
        tables = &(*tables)->next;
    int error = *tables ? 0 : make(layout, stream, tables);
    struct table *table = *tables;
    *address = (struct table_address){0};
    if (table) {
        table->used[stream - stream->context->streams] = true;
        address->nodes = (const struct layout_node *)table->block.at;
        address->entries = (const struct entry *)(table->block.at + node_bytes(layout));
    }
    job_unlock();
    return error;
}

void tables_retire(struct table **tables)
{
    job_lock();
    while (*tables) {
        struct table *table = *tables;
        bool alive = context_is_alive(table->context);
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
