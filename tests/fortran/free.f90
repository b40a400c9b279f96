! Every kind of argument that the stubs convert, through the module. It runs on 4 ranks.
program free
  use mpi
  implicit none
  integer :: me, e, right, left

  call MPI_Init(e)
  call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=me, ierror=e)
  right = mod(me + 1, 4)
  left = mod(me + 3, 4)
  call requests()
  call strings()
  call addresses()
  call topologies()
  call attributes()
  call MPI_Finalize(e)
  if (me == 0) print '(a)', 'done'

contains

  subroutine check(what, holds)
    character(*) :: what
    logical :: holds
    if (.not. holds .or. e /= MPI_SUCCESS) print *, 'wrong: ', what
  end subroutine

  subroutine requests()
    integer :: list(3), index, count, indices(3), statuses(MPI_STATUS_SIZE, 3)
    real(8), asynchronous :: got(2, 2)
    list = MPI_REQUEST_NULL
    call MPI_Irecv(got, 4, MPI_REAL8, left, 1, MPI_COMM_WORLD, list(2), e)
    call MPI_Send([1d0, 2d0, 3d0, 4d0] * me, 4, MPI_REAL8, right, 1, MPI_COMM_WORLD, e)
    call MPI_Waitany(3, list, index, MPI_STATUS_IGNORE, e)
    call check('index', index == 2 .and. all(list == MPI_REQUEST_NULL) .and. got(2, 2) == 4 * left)
    call check('ignored status', all(MPI_STATUS_IGNORE == 0))
    call MPI_Waitany(3, list, index, MPI_STATUS_IGNORE, e)
    call check('no index', index == MPI_UNDEFINED)
    call MPI_Irecv(got, 1, MPI_REAL8, left, 9, MPI_COMM_WORLD, list(3), e)
    call MPI_Send(1d0, 1, MPI_REAL8, right, 9, MPI_COMM_WORLD, e)
    call MPI_Waitsome(3, list, count, indices, statuses, e)
    call check('indices', count == 1 .and. indices(1) == 3 .and. statuses(MPI_TAG, 1) == 9)
  end subroutine

  subroutine strings()
    integer :: info, length
    logical :: found
    character(8) :: value
    call MPI_Info_create(info, e)
    call MPI_Info_set(info, '  key ', ' a value  ', e)
    value = 'before'
    call MPI_Info_get(info, 'other', 8, value, found, e)
    call check('absent key', .not. found .and. value == 'before')
    length = 3
    call MPI_Info_get_string(info, 'key', length, value, found, e)
    call check('cut value', found .and. value == 'a v' .and. length == 7)
    call MPI_Info_free(info, e)
  end subroutine

  subroutine addresses()
    integer(MPI_ADDRESS_KIND) :: places(2)
    integer :: both, size
    integer, volatile :: whole
    complex(8), volatile :: pair
    call MPI_Sizeof(pair, size, e)
    call check('size of a scalar', size == 16)
    call MPI_Sizeof(places, size, e)
    call check('size of an element', size == MPI_ADDRESS_KIND)
    call MPI_Get_address(whole, places(1), e)
    call MPI_Get_address(pair, places(2), e)
    call check('sum', MPI_Aint_add(places(1), MPI_Aint_diff(places(2), places(1))) == places(2))
    call MPI_Type_create_struct(2, [1, 1], places, [MPI_INTEGER, MPI_COMPLEX16], both, e)
    call MPI_Type_commit(both, e)
    whole = me
    pair = cmplx(me, -me, 8)
    call MPI_Bcast(MPI_BOTTOM, 1, both, 2, MPI_COMM_WORLD, e)
    call check('bottom', whole == 2 .and. pair == (2d0, -2d0))
  end subroutine

  subroutine topologies()
    integer :: grid, graph, dims(2), coords(2), in, out, got(4), types(4), i
    logical :: periods(2), weighted
    call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 2], [.false., .true.], .false., grid, e)
    call MPI_Cart_get(grid, 2, dims, periods, coords, e)
    call check('logicals', periods(2) .and. .not. periods(1) .and. coords(1) == me / 2)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], &
      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., graph, e)
    call MPI_Dist_graph_neighbors_count(graph, in, out, weighted, e)
    call check('no weights', in == 1 .and. out == 1 .and. .not. weighted)
    call MPI_Neighbor_alltoallw(me, [1], [0_MPI_ADDRESS_KIND], [MPI_INTEGER], &
      got, [1], [0_MPI_ADDRESS_KIND], [MPI_INTEGER], graph, e)
    call check('types by neighbour', got(1) == left)
    types = MPI_INTEGER
    got = [(10 * me + i, i = 0, 3)]
    call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], [0], got, [1, 1, 1, 1], [0, 4, 8, 12], types, &
      MPI_COMM_WORLD, e)
    call check('types by rank', all(got == [(10 * i + me, i = 0, 3)]))
  end subroutine

  subroutine attributes()
    integer(MPI_ADDRESS_KIND), parameter :: large = 2_MPI_ADDRESS_KIND**40 + 1
    integer(MPI_ADDRESS_KIND) :: value
    integer :: kept, dropped, copy
    logical :: found
    call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, kept, large, e)
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, dropped, large, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, kept, large, e)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, dropped, large, e)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
    call MPI_Comm_get_attr(copy, kept, value, found, e)
    call check('wide attribute', found .and. value == large)
    call MPI_Comm_get_attr(copy, dropped, value, found, e)
    call check('uncopied attribute', .not. found)
  end subroutine
end program
