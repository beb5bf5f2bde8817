! Names no symbol of gpumpi's, so --as-needed would drop the library.
program hello
    implicit none
    integer :: error
    call MPI_Init(error)
    call MPI_Finalize(error)
end program
