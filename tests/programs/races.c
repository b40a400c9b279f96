/* Programs for `midplane explore`, on three ranks. The first argument says which. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int main(int argc, char **argv) {
    int rank, got[2] = {0, 0}, size;
    char room[2 * (MPI_BSEND_OVERHEAD + sizeof(int))];
    void *back;
    struct timespec now;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double start = MPI_Wtime();
    if (!strcmp(argv[1], "send") || !strcmp(argv[1], "bsend")) {
        MPI_Buffer_attach(room, sizeof room);
        (argv[1][0] == 'b' ? MPI_Bsend : MPI_Send)(&rank, 1, MPI_INT, (rank + 1) % 3, 0, MPI_COMM_WORLD);
        MPI_Recv(got, 1, MPI_INT, (rank + 2) % 3, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Buffer_detach(&back, &size);
    } else if (rank > 0) {
        MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else {
        for (int i = 0; i < 2; i++)
            MPI_Recv(got + i, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!strcmp(argv[1], "print")) printf("%d came first: %s\n", got[0], argv[2]);
        if (!strcmp(argv[1], "crash") && got[0] == 2) abort();
        if (!strcmp(argv[1], "leak") && got[0] == 2) {
            MPI_Comm copy;
            MPI_Comm_dup(MPI_COMM_SELF, &copy);
        }
        clock_gettime(CLOCK_MONOTONIC, &now);
        printf("the sum is %d after %.9f s\n%ld ns\n", got[0] + got[1], MPI_Wtime() - start, now.tv_nsec);
    }
    return MPI_Finalize();
}
