#include "topology/node.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/job.h"

enum {
    ANNOUNCEMENTS_PER_SURVEY = 64
};

static struct notice *notices;

void node_use_board(struct notice *board)
{
    notices = board;
    if (board)
        node_own_notice()->process = getpid();
}

struct notice *node_notice(int node_rank)
{
    return notices && node_rank >= 0 ? &notices[node_rank] : NULL;
}

struct notice *node_own_notice(void)
{
    return node_notice(job.node_rank);
}

/* A launcher may leave a zombie, which takes signals but has no executable. */
bool node_seems_dead(int node_rank)
{
    char path[32], first;
    pid_t process = notices[node_rank].process;
    snprintf(path, sizeof path, "/proc/%d/exe", (int)process);
    return process && readlink(path, &first, 1) < 0 && errno == ENOENT;
}

uint64_t node_gpu_digest(const struct context *context)
{
    uint64_t halves[2];
    memcpy(halves, &context->gpu, sizeof halves);
    return (halves[0] * UINT64_C(0x9e3779b97f4a7c15) + halves[1]) * 2 + 1;
}

bool node_may_share_gpu(int node_rank, const struct context *context)
{
    uint64_t gpu = notices ? notices[node_rank].gpu : 0;
    return gpu == 0 || gpu == node_gpu_digest(context);
}

void node_announce(struct context *context)
{
    static unsigned announcements;
    if (!notices)
        return;
    if (node_own_notice()->gpu != node_gpu_digest(context))
        node_own_notice()->gpu = node_gpu_digest(context);
    if (!context->gpu_is_shared || announcements++ % ANNOUNCEMENTS_PER_SURVEY)
        return;
    for (int rank = 0; rank < job.node_size; rank++)
        if (rank != job.node_rank && node_may_share_gpu(rank, context))
            return;
    context->gpu_is_shared = false;
}
