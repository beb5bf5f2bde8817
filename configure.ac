AC_PREREQ([2.69])
AC_INIT([gpumpi], [0.1.0])
AC_CONFIG_SRCDIR([src/core/host.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
LT_INIT([disable-static])
AM_PATH_PYTHON([3.8])

GPUMPI_FIND_MPI
GPUMPI_FIND_FORTRAN
GPUMPI_FIND_CUDA

AC_CHECK_HEADER([libunwind.h], [],
    [AC_MSG_ERROR([libunwind.h not found; install libunwind's development package])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
WARNINGS="-Wall -Wextra"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

# Lets gpumpi-check run from the build tree.
AC_CONFIG_LINKS([tools/check/check.py:tools/check/check.py])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
