! Fortran's own state: common blocks, saved variables, units, clocks, arguments and STOP.
program units
  use mpi
  implicit none
  integer :: rank, error, shared, again, status, number
  integer(8) :: before, after, rate
  character(16) :: name, word
  real :: drawn
  common /block/ shared

  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  shared = 10 * rank
  write (name, '(a, i0)') 'unit', rank
  open (10, file=name)
  write (10, *) 100 + rank
  write (*, '(i0)', advance='no') rank
  call mpi_barrier(mpi_comm_world, error)
  rewind (10)
  read (10, *) again
  number = -1
  read (*, *, iostat=status) number
  call get_command_argument(1, word)
  call system_clock(before, rate)
  call sleep(100 + rank)
  call system_clock(after)
  call apply(bump)
  write (*, '(4(1x, i0), 1x, a)') shared, again, number, (after - before) / rate, trim(word)
  call random_number(drawn)
  write (0, *) drawn
  call mpi_finalize(error)
  if (rank == 1) stop 3
  stop
contains
  ! Passing an inner procedure that uses its host's variable puts code on the stack.
  subroutine apply(act)
    external act
    call act()
  end subroutine

  subroutine bump()
    shared = shared + rank + 1
  end subroutine
end program
