/* A user's library, with state of its own. */
#include <mpi.h>

static int total;

int add_rank(void) {
  int rank;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  total += rank;
  MPI_Barrier(MPI_COMM_WORLD);
  return total;
}
