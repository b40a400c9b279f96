/* Rank 2 is late, in a named region. One region too many is ended, and the last is left open. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char** argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPIX_Region_begin("solve");
    usleep(rank == 2 ? 900 : 100);
    MPIX_Region_end();
    MPIX_Region_end();
    MPIX_Region_begin("sum");
    MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
