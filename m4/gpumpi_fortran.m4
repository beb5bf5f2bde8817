# Finds the host MPI's Fortran wrapper, which only the Fortran tests and example need. Sets MPIFC
# and the conditional HAVE_FORTRAN.
AC_DEFUN([GPUMPI_FIND_FORTRAN], [
AC_ARG_VAR([MPIFC], [the host MPI's Fortran compiler wrapper [the mpifort beside MPICC]])
test -n "$MPIFC" || MPIFC=`echo "$MPICC" | sed -n 's|mpicc\([[^/]]*\)$|mpifort\1|p'`
AC_MSG_CHECKING([whether '$MPIFC' builds Fortran MPI programs])
printf '%s\n' 'use mpi_f08' 'call MPI_Init()' 'end' >conftest.f90
AS_IF([test -n "$MPIFC" && $MPIFC conftest.f90 -o conftest >&AS_MESSAGE_LOG_FD 2>&1],
    [have_fortran=yes], [have_fortran=no])
rm -f conftest conftest.f90
AC_MSG_RESULT([$have_fortran])
AM_CONDITIONAL([HAVE_FORTRAN], [test "$have_fortran" = yes])
])
