/* Prints when each of three collectives has ended on the last rank, in picoseconds. */
#include "together.h"

static void stamp(void) {
    double now = MPI_Wtime();
    if (rank == size - 1) printf("%.0f\n", now * 1e12);
}

int main(int argc, char **argv) {
    begin();
    int count = atoi(argv[1]);
    double *send = calloc(2 * count * size, sizeof *send), *recv = send + count * size;
    MPI_Allreduce(send, recv, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD), stamp();
    MPI_Bcast(send, count * size, MPI_DOUBLE, 1, MPI_COMM_WORLD), stamp();
    MPI_Alltoall(send, count, MPI_DOUBLE, recv, count, MPI_DOUBLE, MPI_COMM_WORLD), stamp();
    return MPI_Finalize();
}
