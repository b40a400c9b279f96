! What the module mpi_f08 adds: typed handles, optional errors, callbacks, large counts and array
! sections. It runs on 4 ranks, and on MPICH too, but for the parts that it lacks.
module callbacks
  use mpi_f08
  use iso_c_binding
  implicit none
  integer :: last_error = 0, deleted = 0
contains
  subroutine add_twice(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: a(:), b(:)
    call c_f_pointer(invec, a, [len])
    call c_f_pointer(inoutvec, b, [len])
    if (datatype == MPI_INTEGER) b = 10 * a + b
  end subroutine

  subroutine note(comm, error_code)
    type(MPI_Comm) :: comm
    integer :: error_code
    if (comm == MPI_COMM_WORLD) call MPI_Error_class(error_code, last_error)
  end subroutine

  subroutine forget(comm, comm_keyval, attribute_val, extra_state, ierror)
    type(MPI_Comm) :: comm
    integer :: comm_keyval, ierror
    integer(MPI_ADDRESS_KIND) :: attribute_val, extra_state
    deleted = deleted + int(attribute_val + extra_state)
    ierror = MPI_SUCCESS
  end subroutine
end module

program modern
  use callbacks
  use iso_fortran_env, only: compiler_version
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer :: me, right, left, i

  call MPI_Init()
  call MPI_Comm_rank(comm=world, rank=me)
  right = mod(me + 1, 4)
  left = mod(me + 3, 4)
  call handles_and_statuses()
  call functions_of_the_program()
  call pointers_and_large_counts()
  call sections_in_messages()
  if (MPI_VERSION >= 5) then
    call sections_in_collectives()
    call sections_elsewhere()
  end if
  call MPI_Finalize()
  if (me == 0) print '(a)', 'done'

contains

  subroutine check(what, holds)
    character(*) :: what
    logical :: holds
    if (.not. holds) print *, 'wrong: ', what
  end subroutine

  subroutine handles_and_statuses()
    type(MPI_Request) :: list(2)
    type(MPI_Status) :: status, statuses(2)
    type(MPI_Comm) :: copy
    integer :: old(MPI_STATUS_SIZE), count, length, e
    character(6), asynchronous :: word, greeting = 'hello'
    character(MPI_MAX_OBJECT_NAME) :: name
    call MPI_Comm_dup(world, copy, e)
    call check('operators', e == MPI_SUCCESS .and. copy /= world .and. .not. copy .eq. MPI_COMM_NULL)
    call MPI_Comm_set_name(copy, 'a copy  ')
    call MPI_Comm_get_name(copy, name, length)
    call check('strings', name == 'a copy' .and. length == 6)
    call MPI_Irecv(word, 6, MPI_CHARACTER, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, list(2))
    call MPI_Isend(greeting, 5, MPI_CHARACTER, right, 8, copy, list(1))
    call MPI_Waitall(2, list, statuses)
    call MPI_Get_count(statuses(2), MPI_CHARACTER, count)
    call check('statuses', statuses(2)%MPI_SOURCE == left .and. count == 5 .and. word(:5) == 'hello')
    call check('requests', all(list%MPI_VAL == MPI_REQUEST_NULL%MPI_VAL))
    call MPI_Status_f082f(statuses(2), old)
    call MPI_Status_f2f08(old, status)
    call check('conversions', old(MPI_TAG) == 8 .and. status%MPI_TAG == 8)
    call MPI_Waitall(2, list, MPI_STATUSES_IGNORE)
    name = compiler_version() ! Before 12, gfortran cannot pass a constant string as a buffer.
    if (name(15:15) == '.' .and. name(13:14) >= '12') then
      call MPI_Sendrecv('again', 5, MPI_CHARACTER, me, 0, word, 5, MPI_CHARACTER, me, 0, copy, status)
      call check('constant string', word(:5) == 'again')
    end if
    call MPI_Comm_free(copy)
    call MPI_Sizeof(1d0, length, e)
    call check('size', length == 8 .and. MPI_Wtime() >= 0)
  end subroutine

  subroutine functions_of_the_program()
    type(MPI_Op) :: op
    type(MPI_Errhandler) :: handler
    type(MPI_Comm) :: first, second
    integer :: values(2), key
    values = [1, 2]
    call MPI_Op_create(add_twice, .false., op)
    call MPI_Reduce_local([3, 4], values, 2, MPI_INTEGER, op)
    call check('operation', all(values == [31, 42]))
    call MPI_Op_free(op)
    call MPI_Comm_create_errhandler(note, handler)
    call MPI_Comm_set_errhandler(world, handler)
    call MPI_Send(me, 1, MPI_INTEGER, 99, 0, world)
    call check('handler', last_error == MPI_ERR_RANK)
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, forget, key, 100_MPI_ADDRESS_KIND)
    call MPI_Comm_dup(world, first)
    call MPI_Comm_set_attr(first, key, 5_MPI_ADDRESS_KIND)
    call MPI_Comm_dup(first, second)
    call MPI_Comm_free(first)
    call MPI_Comm_free(second)
    call check('attributes', deleted == 210)
  end subroutine

  subroutine pointers_and_large_counts()
    integer(MPI_COUNT_KIND), parameter :: huge = 3 * 2_MPI_COUNT_KIND**31
    integer(MPI_COUNT_KIND) :: size
    type(MPI_Datatype) :: long
    type(c_ptr) :: start, back
    integer, pointer :: memory(:)
    integer :: bytes
    call MPI_Type_contiguous(huge, MPI_INTEGER, long)
    call MPI_Type_size(long, size)
    call check('large count', size == 4 * huge)
    call MPI_Type_free(long)
    call MPI_Alloc_mem(4000_MPI_ADDRESS_KIND, MPI_INFO_NULL, start)
    call c_f_pointer(start, memory, [1000])
    memory(:4) = me
    call MPI_Allreduce(MPI_IN_PLACE, memory, 4_MPI_COUNT_KIND, MPI_INTEGER, MPI_SUM, world)
    call check('in place', all(memory(:4) == 6))
    call MPI_Buffer_attach(memory, 4000)
    call MPI_Buffer_detach(back, bytes)
    call check('detached', bytes == 4000 .and. (c_associated(back, start) .or. MPI_VERSION < 5))
    call MPI_Free_mem(memory)
  end subroutine

  subroutine sections_in_messages()
    real(8), asynchronous :: grid(4, 5, 3), expected(4, 5, 3)
    type(MPI_Request) :: list(2)
    grid = reshape([(100 * me + i, i = 1, 60)], shape(grid))
    expected = grid
    expected(1, 1:5:2, :) = grid(4, 2:4, :) + 100 * (left - me)
    call MPI_Irecv(grid(1, 1:5:2, :), 9, MPI_REAL8, left, 0, world, list(1))
    call MPI_Barrier(world)
    call MPI_Issend(grid(4, 2:4, :), 9, MPI_REAL8, right, 0, world, list(2))
    call MPI_Waitall(2, list, MPI_STATUSES_IGNORE)
    call check('faces', all(grid == expected))
  end subroutine

  subroutine sections_in_collectives()
    integer, asynchronous :: a(2, 8), b(3, 8)
    type(MPI_Request) :: request
    a = reshape([(10 * me + i, -1, i = 1, 8)], shape(a))
    b = 0
    call MPI_Iallreduce(a(1, :), b(2, 8:1:-1), 7, MPI_INTEGER, MPI_SUM, world, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check('backwards', all(b(2, 2:) == [(60 + 4 * i, i = 7, 1, -1)]) .and. count(b /= 0) == 7)
    b = 0
    call MPI_Allgatherv(a(1, :), 2, MPI_INTEGER, b(1:3:2, :), [2, 2, 2, 2], [9, 5, 3, 0], MPI_INTEGER, world)
    call check('displacements', all([b(1:3:2, :)] == [31, 32, 0, 21, 22, 11, 12, 0, 0, 1, 2, 0, 0, 0, 0, 0]))
    call MPI_Reduce_scatter(a(1, :), b(2, :), [1, 2, 2, 3], MPI_INTEGER, MPI_MAX, world)
    call check('blocks', b(2, 1) == 30 + max(1, 2 * me))
    call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INTEGER, a(1, :), 2, MPI_INTEGER, world)
    call check('exchange', all(a(1, 1::2) == [(10 * i + 2 * me + 1, i = 0, 3)]) .and. all(a(2, :) == -1))
    call MPI_Bcast(a(1, :), 9, MPI_INTEGER, 0, world)
    call check('a count beyond the section', last_error == MPI_ERR_BUFFER)
  end subroutine

  subroutine sections_elsewhere()
    type pair
      real(8) :: x
      integer :: n
    end type
    type(pair), asynchronous :: pairs(4)
    integer, asynchronous :: a(2, 6), exposed(3)
    type(MPI_Datatype) :: both
    type(MPI_Request) :: list(2)
    type(MPI_Win) :: win
    call MPI_Type_create_struct(2, [1, 1], [0_8, 8_8], [MPI_REAL8, MPI_INTEGER], both)
    call MPI_Type_commit(both)
    pairs = [(pair(me, i), i = 1, 4)]
    call MPI_Sendrecv(pairs(1::2), 2, both, right, 0, pairs(2::2), 2, both, left, 0, world, MPI_STATUS_IGNORE)
    call check('derived type', all(pairs%n == [1, 1, 3, 3]) .and. all(pairs%x == [me, left, me, left]))
    call MPI_Type_free(both)
    a = 0
    call MPI_Psend_init(a(1, :), 3, 2_8, MPI_INTEGER, right, 0, world, MPI_INFO_NULL, list(1))
    call MPI_Precv_init(a(2, :), 2, 3_8, MPI_INTEGER, left, 0, world, MPI_INFO_NULL, list(2))
    call MPI_Startall(2, list)
    a(1, :) = [(me + i, i = 1, 6)]
    call MPI_Pready_range(0, 2, list(1))
    call MPI_Waitall(2, list, MPI_STATUSES_IGNORE)
    call check('partitions', all(a(2, :) == [(left + i, i = 1, 6)]))
    call MPI_Request_free(list(1))
    call MPI_Request_free(list(2))
    exposed = [7, 8, 9] * me
    call MPI_Win_create(a(1, :), 24_8, 4, MPI_INFO_NULL, world, win)
    call check('a window with gaps', last_error == MPI_ERR_BASE)
    call MPI_Win_create(exposed, 12_8, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Get(a(1, 2::2), 3, MPI_INTEGER, right, 0_8, 3, MPI_INTEGER, win)
    call MPI_Win_fence(0, win)
    call check('get', all(a(1, 2::2) == [7, 8, 9] * right) .and. a(1, 3) == me + 3)
    call MPI_Win_free(win)
  end subroutine
end program
