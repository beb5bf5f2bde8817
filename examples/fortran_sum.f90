! Sums an array in device memory over all ranks, from Fortran.
!
!     mpifort fortran_sum.f90 -o fortran_sum -L/usr/local/cuda/lib64 -lcudart
!     mpiexec -n 2 gpumpi-run ./fortran_sum
!
! With CUDA Fortran, OpenACC or OpenMP, pass the device array to MPI in the same way.
program fortran_sum
    use iso_c_binding
    use mpi_f08
    implicit none

    interface
        integer(c_int) function cudaMalloc(address, bytes) bind(c, name='cudaMalloc')
            import
            type(c_ptr) :: address
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function cudaMemcpy(to, from, bytes, kind) bind(c, name='cudaMemcpy')
            import
            real(c_double) :: to(*), from(*)
            integer(c_size_t), value :: bytes
            integer(c_int), value :: kind
        end function
    end interface

    integer, parameter :: count = 1000, to_device = 1, to_host = 2
    real(c_double) :: values(count)
    ! Without `contiguous` the compiler may copy the array on the CPU to pass it.
    real(c_double), pointer, contiguous :: device_values(:)
    type(c_ptr) :: address
    integer :: rank, ranks

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)

    if (cudaMalloc(address, c_sizeof(values)) /= 0) error stop 'cudaMalloc failed'
    call c_f_pointer(address, device_values, [count])
    values = rank + 1
    if (cudaMemcpy(device_values, values, c_sizeof(values), to_device) /= 0) error stop 'upload'

    call MPI_Allreduce(MPI_IN_PLACE, device_values, count, MPI_DOUBLE_PRECISION, MPI_SUM, &
                       MPI_COMM_WORLD)

    if (cudaMemcpy(values, device_values, c_sizeof(values), to_host) /= 0) error stop 'download'
    if (any(values /= ranks*(ranks + 1)/2)) error stop 'the sum is wrong'
    if (rank == 0) print '(a, i0, a)', 'The sum over ', ranks, ' ranks is correct.'
    call MPI_Finalize()
end program
