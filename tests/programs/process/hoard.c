/* hoard MIB HOW: rank 1 takes so many MiB, one at a time, and never checks what malloc gives.
 * HOW is `calls` to meet the others after each, `alone` not to, or `messages` to send them to rank 0,
 * which receives none until all have come. */
#include "../expect.h"

static char message[512];

int main(int argc, char **argv)
{
    int rank, mib = atoi(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) puts("begun");
    for (int taken = 0; taken < mib; taken++) {
        if (rank == 1 && strcmp(argv[2], "messages")) memset(malloc(1 << 20), 1, 1 << 20);
        else if (rank == 1)
            for (int i = 0; i < 2048; i++) MPI_Send(message, 512, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
        if (strcmp(argv[2], "alone")) MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
