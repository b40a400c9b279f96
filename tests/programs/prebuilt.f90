! What a binary reaches through MPICH's own Fortran library: statuses, sentinels, attributes, callbacks.
program prebuilt
  use mpi
  use iso_c_binding
  implicit none
  interface
    integer(c_int) function get_in_c(comm, key, place, flag) bind(C, name='MPI_Comm_get_attr')
      import
      integer(c_int), value :: comm, key
      type(c_ptr) :: place
      integer(c_int) :: flag
    end function
  end interface
  type(c_ptr) :: place
  integer(MPI_ADDRESS_KIND), pointer :: seen_in_c
  integer :: rank, error, status(MPI_STATUS_SIZE), count, values(3), op, key, comm
  integer(MPI_ADDRESS_KIND) :: attribute, state
  logical :: found
  external :: multiply, double_it

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  values = rank + [2, 3, 4]
  call MPI_Sendrecv_replace(values, 3, MPI_INTEGER, 1 - rank, 5, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, status, error)
  call MPI_Get_count(status, MPI_INTEGER, count, error)
  call MPI_Op_create(multiply, .true., op, error)
  call MPI_Allreduce(MPI_IN_PLACE, values, 3, MPI_INTEGER, op, MPI_COMM_WORLD, error)
  if (rank == 0) print *, status(MPI_SOURCE), status(MPI_TAG), count, values

  state = 0
  attribute = 21
  call MPI_Comm_create_keyval(double_it, MPI_COMM_NULL_DELETE_FN, key, state, error)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, attribute, error)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Comm_get_attr(comm, key, attribute, found, error)
  if (rank == 0) print *, found, attribute
  error = get_in_c(comm, key, place, count)
  call c_f_pointer(place, seen_in_c)
  if (rank == 0) print *, count, seen_in_c
  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, attribute, found, error)
  if (rank == 0) print *, found, attribute >= 32767 .and. attribute <= huge(0)
  call MPI_Finalize(error)
end program

subroutine multiply(in, inout, count, type)
  use mpi
  integer :: count, type, in(count), inout(count)
  if (type == MPI_INTEGER) inout = in * inout
end subroutine

subroutine double_it(comm, key, state, in, out, flag, error)
  use mpi
  integer :: comm, key, error
  integer(MPI_ADDRESS_KIND) :: state, in, out
  logical :: flag
  out = 2 * in
  flag = comm == MPI_COMM_WORLD
  error = MPI_SUCCESS
end subroutine
