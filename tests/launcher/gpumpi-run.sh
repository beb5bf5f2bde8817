#!/bin/bash
# gpumpi-run in a hand-made installed tree: what it passes on, and what it refuses.
set -u
status=0

# expect NAME TEXT COMMAND...: the command's output, followed by its exit status, matches TEXT.
expect() {
    local name=$1 text=$2 output
    shift 2
    output=$("$@" 2>&1; echo "status $?")
    # shellcheck disable=SC2053 # TEXT is a pattern.
    if [[ $output == $text ]]; then
        echo "case passed $name"
    else
        printf 'case failed %s\n%s\n' "$name" "$output"
        status=1
    fi
}

# Any library will do: only the paths are looked at.
make_tree() {
    local stand_in=$TEST_BUILD/tests/support/.libs/libyield.so
    mkdir -p "$1/bin" "$1/lib/gpumpi/sim"
    sed 's|@bin_to_lib@|../lib|g; s|@PACKAGE@|gpumpi|g' "$TEST_SOURCE/tools/gpumpi-run.in" \
        >"$1/bin/gpumpi-run"
    chmod +x "$1/bin/gpumpi-run"
    for name in libgpumpi_wrap.so gpumpi/sim/libcuda.so.1 gpumpi/sim/libcudart.so; do
        cp "$stand_in" "$1/lib/$name"
    done
}

nl=$'\n'
tree=$PWD/"it's-é-(1)&"
run=$tree/bin/gpumpi-run
wrap=$tree/lib/libgpumpi_wrap.so
make_tree "$tree"
make_tree "$PWD/with space"
ln -s "with space" linked-tree
ln -s "$run" linked-script

expect appends_to_preload "libm.so.6:$wrap${nl}status 0" \
    env LD_PRELOAD=libm.so.6 "$run" printenv LD_PRELOAD
expect simulate_adds_driver_and_runtime \
    "$wrap:$tree/lib/gpumpi/sim/libcuda.so.1:$tree/lib/gpumpi/sim/libcudart.so${nl}status 0" \
    "$run" --simulate printenv LD_PRELOAD
expect arguments_stay_as_they_are '<a b><><--simulate><;x>status 0' \
    "$run" -- printf '<%s>' 'a b' '' --simulate ';x'
expect exit_status_is_the_programs 'status 7' "$run" sh -c 'exit 7'
expect client_switches_are_set_unless_given "true${nl}0${nl}1${nl}1${nl}status 0" \
    env TPETRA_ASSUME_GPU_AWARE_MPI=0 "$run" \
    printenv JULIA_MPI_HAS_CUDA TPETRA_ASSUME_GPU_AWARE_MPI MPI4JAX_USE_CUDA_MPI \
    PYLOPS_MPI_CUDA_AWARE
expect link_to_the_script_finds_the_tree "$wrap${nl}status 0" ./linked-script printenv LD_PRELOAD
expect space_in_the_path_is_refused '*spaces and colons*symbolic link*status 2' \
    "with space/bin/gpumpi-run" true
expect link_to_the_tree_avoids_the_space "$PWD/linked-tree/lib/libgpumpi_wrap.so${nl}status 0" \
    linked-tree/bin/gpumpi-run printenv LD_PRELOAD
expect unknown_option_is_named "*'--simulte'*status 2" "$run" --simulte true
expect missing_program_is_refused '*no program*status 2' "$run" --simulate
expect help_names_the_options 'Usage:*--simulate*status 0' "$run" --help
expect build_tree_has_a_version 'gpumpi-run [0-9]*status 0' "$TEST_BUILD/tools/gpumpi-run" --version
exit $status
