! The wrong buffers of buffers.c that Fortran can have, after some right ones that look wrong.
program buffers
  use mpi
  implicit none
  integer :: error, wrong, nx, ny, nz
  real(8), allocatable :: field(:, :)
  character(20) :: name
  common /sizes/ nx, ny, nz

  call mpi_init(error)
  call get_command_argument(1, name)
  wrong = 2 - command_argument_count()
  allocate (field(-1:1, 2), source=0d0)
  call mpi_bcast(nx, 3, mpi_integer, 0, mpi_comm_world, error)
  call old_style(field, 6)
  select case (name)
  case ('stack_count')
    call on_stack()
  case ('static_count')
    call mpi_bcast(ny, 2 + wrong, mpi_integer, 0, mpi_comm_world, error) ! static_count
  case ('heap_count')
    call mpi_bcast(field, 6 + wrong, mpi_real8, 0, mpi_comm_world, error) ! heap_count
  case ('heap_type')
    call mpi_bcast(field, 6, merge(mpi_real, mpi_real8, wrong == 1), 0, mpi_comm_world, error) ! heap_type
  end select
  call mpi_finalize(error)
contains
  subroutine old_style(values, count)
    integer :: count
    real(8) :: values(1), sum
    integer(2) :: later(2)
    call mpi_bcast(values, count, mpi_double_precision, 0, mpi_comm_world, error)
    call mpi_allreduce(real(count, 8) + nx, sum, 1, mpi_real8, mpi_sum, mpi_comm_world, error)
    later = 0
    call mpi_bcast(later, 2, mpi_integer2, 0, mpi_comm_world, error)
  end subroutine

  subroutine on_stack()
    integer :: values(0:4)
    values = 0
    call mpi_bcast(values, 5 + wrong, mpi_integer, 0, mpi_comm_world, error) ! stack_count
  end subroutine
end program
