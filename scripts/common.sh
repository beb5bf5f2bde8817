# shellcheck shell=bash
# What the scripts share: installing what is missing, building, and adding up test results.
# Sourcing it moves to the top of the source tree. Everything that they make goes under $BUILDS.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
SOURCE=$PWD
BUILDS=$(realpath -m "${BUILDS:-build}")
JOBS=${JOBS:-$(nproc)}

BUILD_PACKAGES=(autoconf automake libtool make gcc g++ libunwind-dev python3)
declare -A MPI_PACKAGES=([mpich]='mpich libmpich-dev' [openmpi]='openmpi-bin libopenmpi-dev')
CUDA_WHEELS=(nvidia-{cuda-nvcc,cuda-crt,nvvm,cuda-runtime,cuda-cccl,nvtx}'==13.0.*')

say() {
    printf '== %s\n' "$*"
}

stop() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Prints the comment at the top of the running script.
usage() {
    sed -n '2,/^[^#]/s/^# \?//p' "$SOURCE/scripts/${0##*/}"
}

install_packages() {
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    command -v dpkg-query >/dev/null || stop "this needs Debian or Ubuntu; docs/install.md tells how to build by hand"
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    if ((EUID)); then
        command -v sudo >/dev/null || stop "install those packages as root, then run this again"
        apt=(sudo "${apt[@]}")
    fi
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Runs pip in a private environment, whose programs it puts on PATH.
pip_install() {
    install_packages python3-venv ca-certificates
    [[ -x $BUILDS/venv/bin/pip ]] || python3 -m venv "$BUILDS/venv"
    "$BUILDS/venv/bin/pip" install --quiet "$@"
    PATH=$PATH:$BUILDS/venv/bin
}

# tests/run looks for these beside the build trees if Python lacks them.
install_pytest() {
    install_packages python3
    PYTHONPATH=$BUILDS/pytest python3 -c 'import pytest, pytest_timeout, xdist' 2>/dev/null ||
        pip_install --upgrade --target "$BUILDS/pytest" 'pytest>=7' 'pytest-xdist>=3.2' pytest-timeout
}

has_gpu() {
    [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]
}

# NVIDIA's wheels hold the toolkit but for its development links and the driver's stub library.
install_toolkit() {
    local driver
    if has_gpu; then
        driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader | sed 's/\..*//; q')
        ((driver >= 580)) ||
            stop "driver $driver is too old for CUDA 13; install a CUDA 12 toolkit and set CUDA_HOME"
    fi
    say "Installing the CUDA Toolkit from NVIDIA's wheels in $BUILDS/toolkit"
    rm -rf "$BUILDS/toolkit"
    pip_install --target "$BUILDS/toolkit" "${CUDA_WHEELS[@]}"
    ln -s lib "$1/lib64"
    ln -s libcudart.so.13 "$1/lib/libcudart.so"
    mkdir "$1/lib/stubs"
    gcc -E "$1/include/cuda.h" | grep -oE '\bcu[A-Z]\w*\(' | sort -u | sed 's/.*/void &void) {}/' |
        gcc -shared -fPIC -Wl,-soname,libcuda.so.1 -x c - -o "$1/lib/stubs/libcuda.so"
}

# Sets CUDA_HOME, unless the caller has, to a toolkit of version 12 or later.
find_toolkit() {
    local nvcc own=$BUILDS/toolkit/nvidia/cu13
    [[ -z ${CUDA_HOME:-} ]] || return 0
    for nvcc in "$(command -v nvcc)" /usr/local/cuda/bin/nvcc; do
        if [[ $("$nvcc" --version 2>/dev/null) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12)); then
            CUDA_HOME=${nvcc%/bin/nvcc}
            return
        fi
    done
    [[ -f $own/lib/stubs/libcuda.so ]] || install_toolkit "$own"
    CUDA_HOME=$own
}

# Compiling kernels for this machine's GPUs alone shortens the build. Without a GPU any one will do.
gpu_architectures() {
    if has_gpu; then
        nvidia-smi --query-gpu=compute_cap --format=csv,noheader | sort -u | paste -sd,
    else
        echo 90
    fi
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        tail -n 60 <<<"$output" >&2
        return 1
    }
}

# configure_tree NAME MPI [ARGUMENTS]: makes $BUILDS/NAME a build tree for mpich or openmpi.
configure_tree() {
    local tree=$BUILDS/$1 mpi=$2 packages
    shift 2
    [[ -v MPI_PACKAGES[$mpi] ]] || stop "the MPI must be mpich or openmpi, not '$mpi'"
    [[ $SOURCE$BUILDS != *[[:space:]:]* ]] ||
        stop "libtool and the loader cannot work under a path with a space or colon: $BUILDS"
    read -ra packages <<<"${MPI_PACKAGES[$mpi]}"
    install_packages "${BUILD_PACKAGES[@]}" "${packages[@]}"
    find_toolkit
    [[ -x configure ]] || quietly ./autogen.sh
    set -- MPICC="mpicc.$mpi" --with-cuda="$CUDA_HOME" --with-cuda-arch="$(gpu_architectures)" "$@"
    [[ ! -f $tree/Makefile || $(cat "$tree/arguments" 2>/dev/null) != "$*" ]] || return 0
    say "Configuring $tree"
    rm -rf "$tree"
    mkdir -p "$tree"
    (cd "$tree" && quietly "$SOURCE/configure" "$@" && echo "$*" >arguments)
}

# make_in NAME [TARGETS]
make_in() {
    say "Building $BUILDS/$1"
    quietly make -C "$BUILDS/$1" -j "$JOBS" "${@:2}"
}

PASSED=0 FAILED=0 SKIPPED=0

# Runs a command and adds its closing line to the totals. Without such a line it is one test.
tally() {
    local log status=0 passed=0 failed=0
    log=$(mktemp)
    "$@" 2>&1 | tee "$log" || status=$?
    if [[ $(tail -n 1 "$log") =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed(,\ ([0-9]+)\ skipped)?$ ]]; then
        passed=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]}
        SKIPPED=$((SKIPPED + ${BASH_REMATCH[4]:-0}))
    else
        passed=$((status == 0))
    fi
    rm "$log"
    ((status == 0)) || say "Failed: ${*:1:4}"
    PASSED=$((PASSED + passed))
    FAILED=$((FAILED + (status && !failed ? 1 : failed)))
}

finish_tally() {
    say "In all, after $SECONDS s"
    echo "$PASSED passed, $FAILED failed, $SKIPPED skipped"
    exit $((FAILED > 0 || PASSED == 0))
}
