! Device buffers through one of MPI's three Fortran bindings, chosen by BINDING_mpif, BINDING_mpi or
! BINDING_mpi_f08. Two ranks. The bindings reach the C library by different names.
#ifdef BINDING_mpi_f08
#define HANDLE(kind) type(kind)
#define STATUS_TYPE type(MPI_Status)
#define TAG_OF(status) status%MPI_TAG
#else
#define HANDLE(kind) integer
#define STATUS_TYPE integer, dimension(MPI_STATUS_SIZE)
#define TAG_OF(status) status(MPI_TAG)
#endif

program bindings
    use iso_c_binding
#if defined(BINDING_mpi_f08)
    use mpi_f08
#elif defined(BINDING_mpi)
    use mpi
#endif
    implicit none
#ifdef BINDING_mpif
    include 'mpif.h'
#endif

    interface
        integer(c_int) function cudaMalloc(address, bytes) bind(c, name='cudaMalloc')
            import
            type(c_ptr) :: address
            integer(c_size_t), value :: bytes
        end function
        integer(c_int) function cudaMemcpy(to, from, bytes, kind) bind(c, name='cudaMemcpy')
            import
            integer(c_int) :: to(*), from(*)
            integer(c_size_t), value :: bytes
            integer(c_int), value :: kind
        end function
    end interface

    integer, parameter :: large = 600000, to_device = 1, to_host = 2
    integer(c_int), pointer, contiguous :: outgoing(:), incoming(:)
    integer :: rank, peer, ierror

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    peer = 1 - rank
    call allocate_device(outgoing)
    call allocate_device(incoming)

    ! Under another spelling of names than its own, a host does not know MPI_IN_PLACE and its like.
#ifndef OTHER_SPELLING
    call nonblocking_messages_arrive(3)
    call nonblocking_messages_arrive(large)
    call probe_gives_the_true_count()
    call persistent_send_carries_new_contents()
    call sum_works_in_place()
    call file_round_trip_matches()
#endif
    call window_attributes_describe_the_programs_memory()
    call MPI_Finalize(ierror)

contains

    subroutine expect(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (holds) return
        print *, 'rank', rank, 'is wrong about ', what
        error stop
    end subroutine

    subroutine allocate_device(array)
        integer(c_int), pointer, contiguous :: array(:)
        type(c_ptr) :: address
        call expect(cudaMalloc(address, 4_c_size_t*large) == 0, 'cudaMalloc')
        call c_f_pointer(address, array, [large])
    end subroutine

    ! Element i becomes first + i.
    subroutine fill(array, first)
        integer(c_int), pointer, contiguous :: array(:)
        integer, intent(in) :: first
        integer(c_int), allocatable :: values(:)
        integer :: i
        allocate (values(large))
        do i = 1, large
            values(i) = first + i
        end do
        call expect(cudaMemcpy(array, values, 4_c_size_t*large, to_device) == 0, 'cudaMemcpy')
    end subroutine

    subroutine expect_values(array, count, first, step, what)
        integer(c_int), pointer, contiguous :: array(:)
        integer, intent(in) :: count, first, step
        character(*), intent(in) :: what
        integer(c_int), allocatable :: values(:)
        integer :: i
        allocate (values(count))
        call expect(cudaMemcpy(values, array, 4_c_size_t*count, to_host) == 0, 'cudaMemcpy')
        do i = 1, count
            call expect(values(i) == first + step*i, what)
        end do
    end subroutine

    subroutine expect_status(status, tag, expected)
        STATUS_TYPE :: status
        integer, intent(in) :: tag, expected
        integer :: count
        call MPI_Get_count(status, MPI_INTEGER, count, ierror)
        call expect(TAG_OF(status) == tag .and. count == expected, 'a status')
    end subroutine

    subroutine nonblocking_messages_arrive(count)
        integer, intent(in) :: count
        HANDLE(MPI_Request) :: receive, send(1)
        STATUS_TYPE :: status
        call fill(outgoing, count + rank)
        call MPI_Irecv(incoming, large, MPI_INTEGER, peer, 7, MPI_COMM_WORLD, receive, ierror)
        call MPI_Isend(outgoing, count, MPI_INTEGER, peer, 7, MPI_COMM_WORLD, send(1), ierror)
        call MPI_Wait(receive, status, ierror)
        call MPI_Waitall(1, send, MPI_STATUSES_IGNORE, ierror)
        call expect(receive == MPI_REQUEST_NULL .and. send(1) == MPI_REQUEST_NULL, 'requests')
        call expect_status(status, 7, count)
        call expect_values(incoming, count, count + peer, 1, 'a nonblocking message')
    end subroutine

    subroutine probe_gives_the_true_count()
        STATUS_TYPE :: status
        if (rank == 0) then
            call fill(outgoing, 50)
            call MPI_Send(outgoing, large, MPI_INTEGER, 1, 8, MPI_COMM_WORLD, ierror)
        else
            call MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status, ierror)
            call expect_status(status, 8, large)
            call MPI_Recv(incoming, large, MPI_INTEGER, 0, 8, MPI_COMM_WORLD, &
                          MPI_STATUS_IGNORE, ierror)
            call expect_values(incoming, large, 50, 1, 'a probed message')
        end if
    end subroutine

    subroutine persistent_send_carries_new_contents()
        HANDLE(MPI_Request) :: requests(2)
        integer :: round
        call MPI_Recv_init(incoming, large, MPI_INTEGER, peer, 9, MPI_COMM_WORLD, requests(1), &
                           ierror)
        call MPI_Send_init(outgoing, large, MPI_INTEGER, peer, 9, MPI_COMM_WORLD, requests(2), &
                           ierror)
        do round = 1, 2
            call fill(outgoing, 100*round + rank)
            call MPI_Startall(2, requests, ierror)
            call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
            call expect_values(incoming, large, 100*round + peer, 1, 'a persistent message')
        end do
        call MPI_Request_free(requests(1), ierror)
        call MPI_Request_free(requests(2), ierror)
    end subroutine

    subroutine sum_works_in_place()
        HANDLE(MPI_Request) :: request
        call fill(incoming, 10*rank)
        call MPI_Allreduce(MPI_IN_PLACE, incoming, large, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                           ierror)
        call expect_values(incoming, large, 10, 2, 'a sum in place')
        call MPI_Iallreduce(incoming, outgoing, 5, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, request, &
                            ierror)
        call MPI_Wait(request, MPI_STATUS_IGNORE, ierror)
        call expect_values(outgoing, 5, 20, 4, 'a nonblocking sum')
    end subroutine

    subroutine file_round_trip_matches()
        HANDLE(MPI_File) :: file
        STATUS_TYPE :: status
        integer(MPI_OFFSET_KIND) :: offset
        offset = 400*rank
        call fill(outgoing, 900 + rank)
        call MPI_File_open(MPI_COMM_WORLD, 'file.dat', ior(MPI_MODE_CREATE, MPI_MODE_RDWR), &
                           MPI_INFO_NULL, file, ierror)
        call MPI_File_write_at_all(file, offset, outgoing, 100, MPI_INTEGER, status, ierror)
        call MPI_File_read_at(file, offset, incoming, 100, MPI_INTEGER, status, ierror)
        call MPI_File_close(file, ierror)
        call expect_values(incoming, 100, 900 + rank, 1, 'a file')
    end subroutine

    subroutine expect_attribute(win, key, expected, what)
        HANDLE(MPI_Win) :: win
        integer, intent(in) :: key
        integer(MPI_ADDRESS_KIND), intent(in) :: expected
        character(*), intent(in) :: what
        integer(MPI_ADDRESS_KIND) :: found_value
        logical :: found
        call MPI_Win_get_attr(win, key, found_value, found, ierror)
        call expect(ierror == MPI_SUCCESS .and. found .and. found_value == expected, what)
    end subroutine

    subroutine window_attributes_describe_the_programs_memory()
        HANDLE(MPI_Win) :: win
        integer(MPI_ADDRESS_KIND), parameter :: bytes = 400, unit = 4
        integer(MPI_ADDRESS_KIND) :: model
        character(16) :: policy
        call get_environment_variable('GPUMPI_STAGING', policy)
        model = merge(MPI_WIN_SEPARATE, MPI_WIN_UNIFIED, policy == 'pipeline')
        call MPI_Win_create(incoming, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, ierror)
        call expect_attribute(win, MPI_WIN_BASE, transfer(c_loc(incoming), bytes), 'MPI_WIN_BASE')
        call expect_attribute(win, MPI_WIN_SIZE, bytes, 'MPI_WIN_SIZE')
        call expect_attribute(win, MPI_WIN_MODEL, model, 'MPI_WIN_MODEL')
        call expect_attribute(win, MPI_WIN_DISP_UNIT, unit, 'MPI_WIN_DISP_UNIT')
        call MPI_Win_free(win, ierror)
    end subroutine
end program
