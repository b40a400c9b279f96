/* With -DLIBRARY, a stand-in for a serial OpenBLAS: like that, it has one work buffer for all callers.
   Otherwise, a program whose ranks all call it at the same virtual time. */
#ifdef LIBRARY
const char *openblas_get_config(void) { return "OpenBLAS 0.3.21 DYNAMIC_ARCH " LIBRARY; }

int through_the_buffer(int value) {
    static volatile int buffer;
    buffer = value;
    for (volatile int step = 0; step < 2000000; step++) {}
    return buffer;
}
#else
#include <mpi.h>
#include <stdio.h>

int through_the_buffer(int value);

int main(int argc, char **argv) {
    int rank, wrong = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < 5; round++) {
        wrong += through_the_buffer(rank) != rank;
        MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    if (rank == 0) printf("%d wrong\n", wrong);
    return MPI_Finalize();
}
#endif
