cmake_minimum_required(VERSION 3.13)
project(client C Fortran)

find_package(MPI REQUIRED)
find_package(gpumpi 0.1 REQUIRED)

# MPI is named first on purpose: gpumpi must still come before it.
add_executable(hello_c hello.c)
target_link_libraries(hello_c MPI::MPI_C gpumpi::gpumpi)
add_executable(hello_fortran hello.f90)
target_link_libraries(hello_fortran MPI::MPI_Fortran gpumpi::gpumpi)
add_executable(aware aware.c)
target_link_libraries(aware MPI::MPI_C gpumpi::gpumpi)
