#!/bin/sh
# Usage: check.sh handoff|ballot
# Searches every state of that model, then shows that each planted fault is found.
set -eu

cp "$(dirname "$0")/$1.pml" .
spin -a "$1.pml"
${CC:-cc} -w -O1 -DSAFETY -o pan pan.c

# NAME, the number of the planted fault, and what the search must print.
expect() {
    echo "case started $1"
    PLANTED=$2 ./pan -n -w22 >search.txt
    if grep -q "$3" search.txt && ! grep -q 'too small' search.txt; then
        grep 'states, stored' search.txt
        echo "case passed $1"
    else
        cat search.txt
        echo "case failed $1"
    fi
}

if [ "$1" = handoff ]; then
    expect no_hang_and_exactly_one_delivery 0 'errors: 0$'
    expect spill_without_compare_and_swap_is_found 1 'errors: 1$'
    expect missing_thread_is_found 2 'pan:1: invalid end state'
    expect missing_spill_is_found 3 'pan:1: invalid end state'
    expect completion_on_a_probe_is_found 4 'pan:1: assertion violated'
    expect early_completion_is_found 5 'pan:1: assertion violated'
    expect overwritten_slot_is_found 6 'pan:1: assertion violated'
else
    expect no_hang_one_outcome_and_each_part_once 0 'errors: 0$'
    expect decision_without_compare_and_swap_is_found 1 'pan:1: assertion violated'
    expect overwritten_outcome_is_found 2 'pan:1: assertion violated'
    expect blocking_in_an_open_vote_is_found 3 'pan:1: invalid end state'
    expect work_before_all_are_ready_is_found 4 'pan:1: assertion violated'
    expect decider_that_leaves_work_undone_is_found 5 'pan:1: invalid end state'
fi
