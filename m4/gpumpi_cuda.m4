# Finds the CUDA Toolkit. Sets NVCC, CUDA_CPPFLAGS, CUDA_GENCODE, and for programs other than the
# library CUDART_LIBS and CUDA_DRIVER_LIBS.
AC_DEFUN([GPUMPI_FIND_CUDA], [
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR],
    [the CUDA Toolkit [$CUDA_HOME, else around nvcc, else /usr/local/cuda]])],
    [CUDA_HOME=$withval])
AC_ARG_WITH([cuda-arch], [AS_HELP_STRING([--with-cuda-arch=LIST],
    [compute capabilities to compile kernels for, such as 80,90; the first is also kept as PTX,
     which newer GPUs compile when they load it [every generation from Volta that nvcc knows]])])

AS_IF([test -n "$CUDA_HOME"],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$CUDA_HOME/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])])
AS_IF([test -z "$NVCC"], [AC_MSG_ERROR([nvcc not found; name the CUDA Toolkit with --with-cuda=DIR])])
AS_IF([test -z "$CUDA_HOME"], [CUDA_HOME=`dirname "$NVCC"`; CUDA_HOME=`dirname "$CUDA_HOME"`])
AS_IF([test ! -f "$CUDA_HOME/include/cudaTypedefs.h"],
    [AC_MSG_ERROR([no include/cudaTypedefs.h in $CUDA_HOME; name a CUDA Toolkit of version 12 or later with --with-cuda=DIR])])

CUDA_LIBDIR=$CUDA_HOME/lib64
test -d "$CUDA_LIBDIR" || CUDA_LIBDIR=$CUDA_HOME/lib
AS_IF([test "$CUDA_HOME" != /usr], [CUDA_CPPFLAGS="-isystem $CUDA_HOME/include"])
CUDA_MAJOR=`awk '$[]2 == "CUDA_VERSION" { print int($[]3 / 1000) }' "$CUDA_HOME/include/cuda.h"`

# NVIDIA's wheels lack the runtime's development link and the driver's stub library.
cuda_runtime=-lcudart cuda_stubs=$CUDA_LIBDIR/stubs
AS_IF([test ! -f "$CUDA_LIBDIR/libcudart.so" && test -f "$CUDA_LIBDIR/libcudart.so.$CUDA_MAJOR"], [
    cuda_stubs=$PWD/stubs
    mkdir -p stubs
    ln -sf "$CUDA_LIBDIR/libcudart.so.$CUDA_MAJOR" stubs/libcudart.so
    $CC -E "$CUDA_HOME/include/cuda.h" | grep -oE '\<cu[[A-Z]]\w*' | sort -u |
        sed 's/.*/void &(void) {}/' >conftest.c
    $CC -shared -fPIC -Wl,-soname,libcuda.so.1 conftest.c -o stubs/libcuda.so ||
        AC_MSG_ERROR([cannot make a stub of the driver's library])
    cuda_runtime="-L$cuda_stubs -lcudart"])
CUDART_LIBS="-L$CUDA_LIBDIR -Wl,-rpath,$CUDA_LIBDIR $cuda_runtime"
CUDA_DRIVER_LIBS="-L$cuda_stubs -lcuda"

# Code for the first GPU of a generation runs on the rest of it.
AS_IF([test -z "$with_cuda_arch"], [
    cuda_generation=6
    for cuda_arch in `"$NVCC" --list-gpu-code | sed -n 's/^sm_\([[0-9]]*\)$/\1/p' | sort -n`; do
        test $((cuda_arch / 10)) -gt $cuda_generation || continue
        cuda_generation=$((cuda_arch / 10))
        with_cuda_arch=$with_cuda_arch${with_cuda_arch:+,}$cuda_arch
    done])
AS_IF([test -z "$with_cuda_arch"], [AC_MSG_ERROR(['$NVCC --list-gpu-code' names no GPU from Volta on])])
AC_MSG_NOTICE([compiling kernels for $with_cuda_arch])
CUDA_GENCODE=
for cuda_arch in `echo "$with_cuda_arch" | tr ',;' '  '`; do
    cuda_arch=`echo "$cuda_arch" | tr 'A-Z' 'a-z' | sed 's/^sm_//; s/\.//'`
    AS_IF(["$NVCC" --list-gpu-code | grep -qx "sm_$cuda_arch"], [],
        [AC_MSG_ERROR([--with-cuda-arch: $NVCC cannot compile for '$cuda_arch'; see nvcc --list-gpu-code])])
    test -n "$CUDA_GENCODE" || CUDA_GENCODE="-gencode arch=compute_$cuda_arch,code=compute_$cuda_arch"
    CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$cuda_arch,code=sm_$cuda_arch"
done

AC_DEFINE_UNQUOTED([CUDA_ARCHITECTURES], ["$with_cuda_arch"], [The GPUs that kernels are built for.])
AS_IF([test ! -f "$CUDA_HOME/include/nvtx3/nvToolsExt.h"],
    [AC_MSG_ERROR([no include/nvtx3 in $CUDA_HOME; install the CUDA Toolkit's NVTX package])])

AC_SUBST([CUDA_HOME])
AC_SUBST([CUDA_MAJOR])
AC_SUBST([CUDA_LIBDIR])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_GENCODE])
AC_SUBST([CUDART_LIBS])
AC_SUBST([CUDA_DRIVER_LIBS])
])
