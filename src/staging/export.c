#include "staging/export.h"

#include <sys/queue.h>

#include "core/map.h"
#include "core/recycler.h"
#include "core/report.h"
#include "core/settings.h"
#include "device/lock.h"
#include "staging/export_status.h"
#include "staging/lookout.h"
#include "staging/shared.h"

enum {
    USES_BEFORE_MAPPING = 2,
    SMALL_PER_LOOK = 32,
    LOOKS_PER_NEWCOMER = 2 /* more than one, so that records of freed memory cannot pile up */
};

#define LARGE_ALLOCATION ((size_t)16 << 20)

/* An allocation that has been offered for export. */
struct export_record {
    TAILQ_ENTRY(export_record) link;
    struct export_list *list;
    struct allocation allocation;
    bool is_reused;
    struct export_status *status; /* NULL until it is first named, as is the handle */
    struct ipc_handle handle;
    struct {
        unsigned char uses[EXPORT_TO_KEEP];
        bool is_introduced;
    } peers[]; /* after EXPORT_ANY_PEER */
};

TAILQ_HEAD(export_list, export_record);

/* Each is looked through in turn, oldest look first. */
static struct export_list unnamed = TAILQ_HEAD_INITIALIZER(unnamed);
static struct export_list named_small = TAILQ_HEAD_INITIALIZER(named_small);
static struct export_list named_large = TAILQ_HEAD_INITIALIZER(named_large);

static struct map records; /* by allocation id */
static struct recycler spare_records;
static struct export_status *spare_statuses;
static size_t programs_named; /* allocations, as against relays */
static bool has_looked;       /* for frees, since the lookout's last turn */
static _Atomic double *_Atomic peer_refusals;

static void move_to(struct export_list *list, struct export_record *record)
{
    if (record->list)
        TAILQ_REMOVE(record->list, record, link);
    TAILQ_INSERT_TAIL(list, record, link);
    record->list = list;
}

static void forget(struct export_record *record)
{
    if (record->status) {
        programs_named -= !record->status->is_relay;
        record->status->allocation_id = UINT64_MAX;
        record->status->next_spare = spare_statuses;
        spare_statuses = record->status;
        shared_post_news();
    }
    TAILQ_REMOVE(record->list, record, link);
    map_remove(&records, record->allocation.id);
    recycler_give(&spare_records, record);
}

/* Frees come in bunches, so finding one renews the number of looks. */
static void forget_freed(struct export_list *list, size_t looks)
{
    struct export_record *first_alive = NULL;
    struct export_record *record;
    for (size_t left = looks; left && (record = TAILQ_FIRST(list)) && record != first_alive;) {
        if (allocation_is_freed(&record->allocation)) {
            forget(record);
            left = looks;
        } else {
            move_to(list, record);
            first_alive = first_alive ? first_alive : record;
            left--;
        }
    }
}

/* A driver may refuse to map an allocation while a freed one at its address is still mapped. */
static void forget_overlapped(struct export_list *list, const struct allocation *newer)
{
    for (struct export_record *record = TAILQ_FIRST(list), *next; record; record = next) {
        const struct allocation *older = &record->allocation;
        next = TAILQ_NEXT(record, link);
        if (older->base < newer->base + newer->bytes && newer->base < older->base + older->bytes)
            forget(record);
    }
}

static struct export_record *find_or_add(const struct allocation *allocation)
{
    struct export_record *record = map_get(&records, allocation->id);
    if (record)
        return record;
    forget_freed(&unnamed, LOOKS_PER_NEWCOMER);
    size_t bytes = sizeof *record + (size_t)(job.node_size + 1) * sizeof *record->peers;
    if (map_reserve(&records) != 0 || !(record = recycler_take(&spare_records, bytes)))
        return NULL;
    memset(record, 0, bytes);
    record->allocation = *allocation;
    move_to(&unnamed, record);
    map_put(&records, allocation->id, record);
    return record;
}

static void *take_zeroes(size_t bytes)
{
    struct shared_block block;
    return shared_take(bytes, &block) ? memset(block.at, 0, bytes) : NULL;
}

static bool have_spare_status(void)
{
    if (!peer_refusals)
        peer_refusals = take_zeroes((size_t)(job.node_size + 1) * sizeof *peer_refusals);
    if (peer_refusals && !spare_statuses && (spare_statuses = take_zeroes(sizeof *spare_statuses)))
        spare_statuses->peer_refusals = shared_name((void *)peer_refusals);
    return spare_statuses != NULL;
}

/* The lookout's job, for a program that frees and then only computes. */
static bool announce_frees_if_absent(void)
{
    if (!has_looked)
        export_announce_frees();
    has_looked = false;
    return programs_named > 0;
}

static bool publish(struct export_record *record, struct context *context)
{
    forget_overlapped(&named_small, &record->allocation);
    forget_overlapped(&named_large, &record->allocation);
    if (!have_spare_status())
        return false;
    if (!ipc_get_handle(context, &record->allocation, &record->handle)) {
        report_fallback(FALLBACK_IPC_REFUSED);
        return false;
    }
    record->status = spare_statuses;
    spare_statuses = record->status->next_spare;
    record->status->refused_until = 0;
    record->status->is_relay = false;
    programs_named++;
    record->status->allocation_id = record->allocation.id;
    move_to(record->allocation.bytes < LARGE_ALLOCATION ? &named_small : &named_large, record);
    return true;
}

static bool name_address(struct export_record *record, struct context *context, const char *address,
                         bool is_relay, struct ipc_name *name)
{
    if (!record || (!record->status && !publish(record, context)))
        return false;
    if (is_relay && !record->status->is_relay) {
        record->status->is_relay = true;
        programs_named--;
    }
    if (!is_relay)
        lookout_post(announce_frees_if_absent);
    *name = (struct ipc_name){
        .handle = record->handle,
        .gpu = context->gpu,
        .process = export_this_process(),
        .context_id = context->id,
        .allocation_id = record->allocation.id,
        .allocation_bytes = record->allocation.bytes,
        .base = record->allocation.base,
        .offset = (uint64_t)(address - record->allocation.base),
        .status = shared_name(record->status),
    };
    return true;
}

static bool is_in_force(double until)
{
    return until != 0 && job_clock() < until;
}

enum detour export_relay_reason(const struct memory *memory)
{
    if (settings.ipc != IPC_USER)
        return DETOUR_IPC_OFF;
    return memory->exportable ? DETOUR_NOT_YET_MAPPED : DETOUR_MEMORY_KIND;
}

bool export_can_reach(int peer)
{
    return settings.ipc != IPC_OFF && job.agreed &&
           !(peer_refusals && is_in_force(peer_refusals[peer + 1]));
}

static bool policy_allows(const struct memory *memory)
{
    return settings.ipc == IPC_USER && job.agreed && memory->exportable;
}

static bool is_refused(const struct export_record *record, int peer)
{
    return !export_can_reach(peer) ||
           (record && record->status && is_in_force(record->status->refused_until));
}

/* This process reaches its own memory without a mapping. */
static bool mapping_pays(const struct export_record *record, enum export_purpose purpose, int peer)
{
    if (purpose == EXPORT_TO_KEEP || peer == job.node_rank)
        return true;
    return record &&
           (record->is_reused || record->peers[peer + 1].uses[purpose] >= USES_BEFORE_MAPPING);
}

bool export_would_be_in_place(const struct memory *memory, enum export_purpose purpose, int peer)
{
    if (!policy_allows(memory))
        return false;
    device_lock();
    const struct export_record *record = map_get(&records, memory->allocation.id);
    bool in_place = mapping_pays(record, purpose, peer) && !is_refused(record, peer);
    device_unlock();
    return in_place;
}

static bool name_if_it_pays(struct export_record *record, const struct memory *memory,
                            const char *address, enum export_purpose purpose, int peer,
                            struct ipc_name *name)
{
    if (!mapping_pays(record, purpose, peer)) {
        record->peers[peer + 1].uses[purpose]++;
        return false;
    }
    record->is_reused |= peer != job.node_rank;
    if (!is_refused(record, peer))
        return name_address(record, memory->context, address, false, name);
    report_fallback(FALLBACK_IPC_REFUSED);
    return false;
}

bool export_in_place(const struct memory *memory, const char *address, enum export_purpose purpose,
                     int peer, struct ipc_name *name)
{
    if (!policy_allows(memory))
        return false;
    device_lock();
    struct export_record *record = find_or_add(&memory->allocation);
    bool named = record && name_if_it_pays(record, memory, address, purpose, peer, name);
    device_unlock();
    return named;
}

enum introduction export_introduce(const struct memory *memory, int peer)
{
    enum introduction stage = INTRODUCTION_NOT_YET;
    if (!policy_allows(memory))
        return stage;
    device_lock();
    struct export_record *record = find_or_add(&memory->allocation);
    if (record && mapping_pays(record, EXPORT_TO_WRITE, peer)) {
        stage = record->peers[peer + 1].is_introduced ? INTRODUCTION_MADE : INTRODUCTION_DUE;
        record->peers[peer + 1].is_introduced = true;
    } else if (record) {
        record->peers[peer + 1].uses[EXPORT_TO_WRITE]++;
    }
    device_unlock();
    return stage;
}

bool export_relay(struct context *context, size_t bytes, int peer, struct exported *exported)
{
    exported->relay = (struct heap_block){0};
    if (!export_can_reach(peer)) {
        if (settings.ipc != IPC_OFF)
            report_fallback(FALLBACK_IPC_REFUSED);
        return false;
    }
    if (!heap_take(context, bytes, &exported->relay))
        return false;
    struct allocation allocation = heap_allocation(&exported->relay);
    device_lock();
    bool named =
        name_address(find_or_add(&allocation), context, exported->relay.at, true, &exported->name);
    device_unlock();
    if (!named)
        export_close(exported);
    return named;
}

void export_close(struct exported *exported)
{
    heap_give(&exported->relay);
}

void export_expect_reuse(const struct memory *memory)
{
    if (!policy_allows(memory))
        return;
    device_lock();
    struct export_record *record = find_or_add(&memory->allocation);
    if (record)
        record->is_reused = true;
    device_unlock();
}

void export_announce_frees(void)
{
    device_lock();
    has_looked = true;
    forget_freed(&named_large, SIZE_MAX);
    forget_freed(&named_small, SMALL_PER_LOOK);
    device_unlock();
}

static void forget_all(struct export_list *list)
{
    while (!TAILQ_EMPTY(list))
        forget(TAILQ_FIRST(list));
}

void export_stop(void)
{
    lookout_stop();
    device_lock();
    forget_all(&unnamed);
    forget_all(&named_small);
    forget_all(&named_large);
    map_clear(&records, NULL);
    device_unlock();
}
