! A named region around a collective.
program regions
  use mpi
  implicit none
  integer :: ierror, total = 1
  character(len=12) :: name = 'sum'
  call MPI_Init(ierror)
  call MPIX_Region_begin(name, ierror)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  call MPIX_Region_end(ierror)
  call MPI_Finalize(ierror)
end program
