# Sets MPI_CPPFLAGS, MPI_LIBS and MPI_ABI from the host MPI's compiler wrapper. The wrapper itself
# compiles nothing: it would link libmpi into the library, which must use the program's own MPI.
AC_DEFUN([GPUMPI_FIND_MPI], [
AC_ARG_VAR([MPICC], [the host MPI's C compiler wrapper [mpicc]])
AC_ARG_VAR([MPI_CPPFLAGS], [preprocessor flags for the host MPI, where MPICC has no -show])
AC_ARG_VAR([MPI_LIBS], [linker flags for the host MPI, where MPICC has no -show])
AC_ARG_VAR([MPI_LIBRARY], [what to load for a program that has loaded no MPI [the library of MPICC]])
: "${MPICC:=mpicc}"
AS_IF([test -z "$MPI_CPPFLAGS$MPI_LIBS"], [
    AC_MSG_CHECKING([the flags of $MPICC])
    mpi_command=`$MPICC -show 2>&AS_MESSAGE_LOG_FD` ||
        AC_MSG_ERROR(['$MPICC -show' failed; set MPICC to the host MPI's C compiler wrapper])
    # Intel MPI quotes its paths, and its wheel leaves a placeholder for their common part.
    mpi_root=`command -v $MPICC | sed 's|/bin/[[^/]]*$||; q'`
    mpi_command=`printf '%s\n' "$mpi_command" | xargs printf '%s ' |
        sed "s|-Xlinker  *|-Wl,|g; s|I_MPI_SUBSTITUTE_INSTALLDIR|$mpi_root|g"`
    for mpi_word in $mpi_command; do
        AS_CASE([$mpi_word],
            [*'$'*], [],
            [-I*], [MPI_CPPFLAGS="$MPI_CPPFLAGS -isystem `expr "X$mpi_word" : "X-I\(.*\)"`"],
            [-D*], [MPI_CPPFLAGS="$MPI_CPPFLAGS $mpi_word"],
            [-L/usr/lib*], [MPI_LIBS="$MPI_LIBS $mpi_word"],
            [-L*], [MPI_LIBS="$MPI_LIBS $mpi_word -Wl,-rpath,`expr "X$mpi_word" : "X-L\(.*\)"`"],
            [-l*|-Wl,*|-pthread], [MPI_LIBS="$MPI_LIBS $mpi_word"])
    done
    AC_MSG_RESULT([$MPI_CPPFLAGS $MPI_LIBS])])

mpi_saved_CPPFLAGS=$CPPFLAGS mpi_saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $MPI_CPPFLAGS" LIBS="$LIBS $MPI_LIBS"
AC_MSG_CHECKING([whether an MPI program links])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]], [[return MPI_Init(0, 0);]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_FAILURE([cannot build an MPI program with the flags of $MPICC])])

AC_MSG_CHECKING([its ABI])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]], [[char standard[MPI_ABI_VERSION > 0 ? 1 : -1];]])],
    [MPI_ABI=standard],
    [AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]], [[return OPEN_MPI;]])],
        [MPI_ABI=openmpi], [MPI_ABI=mpich])])
AC_MSG_RESULT([$MPI_ABI])
AC_SUBST([MPI_ABI])
AC_DEFINE_UNQUOTED([HOST_ABI], ["$MPI_ABI"], [The binary interface built for.])

AC_MSG_CHECKING([which MPI library that is])
mpi_library=libmpi.so mpi_version="an MPI of unknown version"
LIBS="$LIBS -ldl"
AC_RUN_IFELSE([AC_LANG_PROGRAM([[#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>]], [[
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    Dl_info library;
    FILE *out = fopen("conftest.mpi", "w");
    MPI_Get_library_version(version, &length);
    if (!out || !dladdr(dlsym(RTLD_NEXT, "PMPI_Init"), &library))
        return 1;
    fprintf(out, "%s\n%s\n", library.dli_fname, version);
    return fclose(out);]])],
    [mpi_library=`sed -n 1p conftest.mpi`
     mpi_version=`sed -n '2{s/[[,"\\]].*//;p;}' conftest.mpi | tr -s '\t ' '  '`], [], [:])
mpi_library=${MPI_LIBRARY:-$mpi_library}
AC_MSG_RESULT([$mpi_version ($mpi_library)])
AC_DEFINE_UNQUOTED([HOST_MPI_LIBRARY], ["$mpi_library"], [The MPI library built against.])
AC_DEFINE_UNQUOTED([HOST_MPI_VERSION], ["$mpi_version"], [Its name and version.])
CPPFLAGS=$mpi_saved_CPPFLAGS LIBS=$mpi_saved_LIBS
])
