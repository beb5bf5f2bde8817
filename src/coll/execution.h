/* One collective under way on this rank: its descriptor, its plan, and what the plan's steps keep.
 * That of a blocking call is on the caller's stack, and any other belongs to its request.
 */
#ifndef GPUMPI_COLL_EXECUTION_H
#define GPUMPI_COLL_EXECUTION_H

#include "coll/exchange.h"
#include "coll/order.h"
#include "coll/whole.h"
#include "coll/worker.h"
#include "core/report.h"
#include "pipeline/background.h"
#include "pipeline/plan.h"

/* For the steps of mapped_plan.c. */
struct mapped_state {
    struct listed_buffers buffers;
    struct worker worker;
    struct mark relayed;
    bool facts_hold;      /* All have joined, and staging whole would not be quicker. */
    bool cannot_work;     /* for this round */
    unsigned parts_taken; /* a bit for each */
    double away_since, draining_since;
    struct background_wait wait;
    /* A persistent request that its ranks have agreed on has a vote of its own for each start, and
     * keeps the mappings open. */
    struct ballot kept_ballot;
    struct worker kept_mappings;
    bool has_moved; /* A buffer has been freed and allocated again since then. */
    /* For a round whose GPU work is on the program's stream: see on_stream.h. */
    bool on_stream, parts_are_out;
    double stream_waits_since;
};

/* For the steps of whole_plan.c. */
struct whole_state {
    bool laid_out;
    bool may_be_prompt, is_downloading; /* see whole_download_if_prompt */
    bool pools_losses; /* All ranks run this plan, and know that, so none calls the host unless all
                          can. */
    enum loss loss;
    MPI_Request request; /* the host's */
};

/* For the steps of chunked_plan.c. */
struct chunked_state {
    bool is_open;
    struct view views[HALVES];
    /* For an irregular call. */
    struct side_data sides[HALVES];
    struct exchange_block *lists[HALVES];
    size_t most_bytes;   /* that any rank sends or receives, where all know that */
    struct tails *tails; /* where they do not */
    /* In a round on the program's stream, the plan moves these images instead: see on_stream.h. */
    struct chunked_image {
        struct view of; /* or, for an irregular call, `of_blocks` */
        struct side_data of_blocks;
        char *at;
        size_t bytes;
    } images[HALVES];
    bool uses_images;
    struct exchange exchange;
    int input_was_lost; /* on any rank, once `verdict` has completed */
    MPI_Request verdict;
    bool has_private_comm;
    MPI_Comm private_comm;
};

struct execution {
    struct plan plan; /* first, so that steps find the rest */
    struct request request;
    struct collective c;
    struct call call;      /* holds the scratch memory and the images */
    struct coll_args args; /* as the host MPI is to get them */
    struct order *order;
    struct turn turn;
    struct vote vote;   /* Its ballot is NULL where there is none. */
    enum detour detour; /* why it misses its best route; DETOUR_STAGED_WHOLE for no reason */
    bool is_leg;        /* of another, which is ALGORITHM_BY_NODE */
    /* The program's GPU work that comes first. */
    struct context *context; /* of the first device buffer */
    struct mark user_work;
    bool copies_block; /* The CPU would wait for a download, so a start leaves that for later. */
    const struct step *restart; /* the plan for each start of a persistent request */
    struct mapped_state mapped;
    struct whole_state whole;
    struct chunked_state chunked;
};

static inline struct execution *execution_of(struct plan *plan)
{
    return (struct execution *)plan;
}

/* Whether the host MPI must get the call without waiting for another rank. */
static inline bool execution_is_hurried(const struct execution *e)
{
    return e->plan.draining || e->plan.is_urgent || (e->turn.queued && e->order->is_forced);
}

/* NULL unless the request is a collective's. */
struct execution *execution_find(struct request *request);

/* Has the plan follow the program's work on a view. Call on the program's thread, at the start. */
void execution_follow(struct execution *e, const struct view *view);

/* The step that waits for that work. */
bool execution_await_user_work(struct plan *plan);

/* call.c. Runs a blocking collective on behalf of `whole_call`. An error of gpumpi's own has been
 * printed, and not raised. */
int execution_run_leg(const struct execution *whole_call, const struct coll_function *function,
                      const struct coll_args *args);

/* The first reason stays. */
static inline void execution_note_detour(struct execution *e, enum detour detour)
{
    if (e->detour == DETOUR_STAGED_WHOLE)
        e->detour = detour;
}

/* Blocks until each of the values is what `op` makes of all ranks'. False after an error, which
 * goes to the plan. */
bool execution_pool(struct execution *e, void *values, int count, MPI_Datatype type, MPI_Op op);

/* For a rank that has failed, ahead of the host's call. If its error will end the job, it does
 * so now, before any peer can get a false result. */
void execution_own_up(const struct execution *e);

/* The error of a rank whose own part went well. */
int execution_peer_failed(void);

/* Gives the plan that error, unless it has one. */
static inline void execution_note_peer_failure(struct execution *e)
{
    if (!e->plan.error)
        plan_note(&e->plan, execution_peer_failed());
}

/* mapped_plan.c. If the call is to join the vote, mapped_prepare lists its buffers and returns
 * true. The plan goes on with `whole_steps` unless all ranks agree. For a persistent call it only
 * holds the vote, and on success sets `restart`; mapped_rearm then comes before each start. */
extern const struct step mapped_steps[];
bool mapped_prepare(struct execution *e);
void mapped_rearm(struct execution *e);
void mapped_release(struct execution *e);

/* whole_plan.c. whole_prepare lays out the images of a call that will abstain. Outside the engine,
 * the plan of a call that has a request ends once the host MPI has that call: a nonblocking one
 * goes on with `whole_later_steps`, and a persistent one has set `restart`. */
extern const struct step whole_steps[], whole_later_steps[];
void whole_prepare(struct execution *e);
void whole_rearm(struct execution *e);

/* Call after a start that has a request. Only the program's own calls may give the host MPI the
 * collective, and it may make none for a long time. So a small download that no GPU work holds up,
 * some microseconds, is seen through. */
void whole_download_if_prompt(struct execution *e);

static inline const struct step *whole_prepared(struct execution *e)
{
    whole_prepare(e);
    return whole_steps;
}

/* chunked_plan.c, for a valid call that is divisible. For a persistent call the plan first only
 * makes a communicator, and sets `restart`. */
extern const struct step chunked_steps[];
void chunked_release(struct execution *e);

/* chunked_sides.c. chunked_open finds the buffers, ahead of the plan or of each start, and
 * chunked_close lets them go. An irregular call first needs `most_bytes`, and its lists once. */
bool chunked_prepare_lists(struct execution *e);
void chunked_open(struct execution *e);
void chunked_close(struct execution *e);
int chunked_open_view(const struct execution *e, enum half half, struct view *view);
void chunked_report_detour(const struct execution *e);

#endif
