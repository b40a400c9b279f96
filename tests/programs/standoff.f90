! Every rank waits for the next.
program standoff
  use mpi
  implicit none
  integer :: rank, ranks, token, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Recv(token, 1, MPI_INTEGER, mod(rank + 1, ranks), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Finalize(error)
end program
