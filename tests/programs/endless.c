/* Prints for ever, unless something ends it. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  for (;;) {
    puts("again");
    MPI_Barrier(MPI_COMM_WORLD);
  }
}
