/* A program whose times are known: amdahl SERIAL SHARED sleeps for SERIAL microseconds, and then
 * for SHARED / ranks in the region "work". With a third argument, ranks then swap that many bytes
 * round a ring. */
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  usleep(atoi(argv[1]));
  for (int half = 0; half < 2; half++) {
    MPIX_Region_begin("work");
    usleep(atoi(argv[2]) / size / 2);
    MPIX_Region_end();
  }
  if (argc > 3) {
    int bytes = atoi(argv[3]);
    MPIX_Region_begin("swap ends");
    MPI_Sendrecv_replace(calloc(bytes, 1), bytes, MPI_CHAR, (rank + 1) % size, 0,
                         (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPIX_Region_end();
  }
  return MPI_Finalize();
}
