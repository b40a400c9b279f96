/* The C side of benches/native.rs, which loads it into its own ranks. Each function makes `count`
 * rounds on ranks 0 and 1. */
#include <mpi.h>

void pingpong(unsigned char *data, int bytes, int count) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; i < count; i++) {
    if (rank == 1) MPI_Recv(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    data[0]++;
    MPI_Send(data, bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
}

void allreduce(unsigned char *data, int bytes, int count) {
  double *numbers = (double *)data;
  for (int i = 0; i < count; i++) {
    numbers[0] = i;
    MPI_Allreduce(MPI_IN_PLACE, numbers, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  }
}
