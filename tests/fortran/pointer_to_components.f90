! gfortran passes a pointer to components on without a copy, and its elements are not adjacent.
program pointer_to_components
  use mpi_f08
  implicit none
  type pair
    integer :: x, y
  end type
  type(pair), target :: pairs(4)
  integer, pointer :: xs(:)
  call MPI_Init()
  pairs = pair(1, -1)
  xs => pairs%x
  call sum_up(xs)
  call MPI_Finalize()
contains
  subroutine sum_up(values)
    integer, pointer :: values(:)
    integer :: sums(4)
    call MPI_Allreduce(values, sums, 4, MPI_INTEGER, MPI_SUM, MPI_COMM_SELF)
    print *, sums
  end subroutine
end program
