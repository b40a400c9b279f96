! Hands a communicator and a status to layer.c. It runs on 4 ranks.
program mixed
  use mpi
  implicit none
  integer :: me, e, half, status(MPI_STATUS_SIZE), size, tag, counted
  call MPI_Init(e)
  call MPI_Comm_rank(MPI_COMM_WORLD, me, e)
  call MPI_Comm_split(MPI_COMM_WORLD, me / 2, 0, half, e)
  call MPI_Barrier(half, e)
  call MPI_Sendrecv_replace(me, 1, MPI_INTEGER, 0, 5, 0, 5, MPI_COMM_SELF, status, e)
  call in_c(half, status, size, tag, counted)
  if (size /= 2 .or. tag /= 5 .or. counted /= 11) print *, 'wrong:', size, tag, counted
  call MPI_Finalize(e)
  if (me == 0) print '(a)', 'done'
end program
