/* waits_with_blas LENGTH SECONDS DRAWS COUNTS: rank 1 adds vectors of that length between its
 * polls, while rank 0 sleeps that long and then sends. Rank 1 prints when it stopped waiting, its sum
 * and a random number. If DRAWS is 1, each round draws one first. If COUNTS is, it counts its rounds, so
 * that none can be skipped. With -DLIBRARY this file is the BLAS. */
#ifdef LIBRARY
void cblas_daxpy(int n, double alpha, const double *x, int x_step, double *y, int y_step) {
    for (int i = 0; i < n; i++) y[i * y_step] += alpha * x[i * x_step];
}
#else
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void cblas_daxpy(int n, double alpha, const double *x, int x_step, double *y, int y_step);
static volatile long rounds;

int main(int argc, char **argv) {
    int rank, length = atoi(argv[1]), draws = atoi(argv[3]), step = atoi(argv[4]), done = 0;
    double seconds = atof(argv[2]), one = 1, sum = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        nanosleep(&(struct timespec){seconds, (seconds - (long)seconds) * 1e9}, NULL);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
        return MPI_Finalize();
    }
    while (!done) {
        rounds += step;
        if (draws) rand();
        cblas_daxpy(length, 1, &one, 1, &sum, 1);
        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &done, MPI_STATUS_IGNORE);
    }
    printf("%.9f %.0f %d\n", MPI_Wtime(), sum, rand());
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
#endif
