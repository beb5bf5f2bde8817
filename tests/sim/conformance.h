/* The cases of one program that must pass alike on a real driver and on the simulated one. */
#ifndef GPUMPI_TESTS_SIM_CONFORMANCE_H
#define GPUMPI_TESTS_SIM_CONFORMANCE_H

#include "fixture.h"

/* clang-format off */
#define CONFORMANCE_CASES(X) \
    X(calls_fail_before_init) \
    X(calls_need_a_context) \
    X(pointers_are_classified) \
    X(bad_frees_are_refused) \
    X(registrations_do_not_merge) \
    X(copies_are_checked) \
    X(allocations_cross_processes) \
    X(kernels_follow_pointers) \
    X(work_advances_by_itself) \
    X(legacy_stream_orders_blocking_streams_only) \
    X(events_order_streams) \
    X(releasing_memory_waits_for_every_stream) \
    X(setting_up_seldom_waits_for_other_streams) \
    X(capture_forbids_unsafe_calls) \
    X(capture_hides_the_legacy_stream) \
    X(contexts_keep_their_handles_apart) \
    X(reset_makes_a_new_context)
/* clang-format on */

#define DECLARE_CASE(name) void name(void);
CONFORMANCE_CASES(DECLARE_CASE)

#endif
