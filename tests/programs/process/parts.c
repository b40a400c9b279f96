/* Prints what mpirun has given the rank. With -DTOOL it is a profiling layer, which counts barriers. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef TOOL
int MPI_Barrier(MPI_Comm comm)
{
    puts("barrier");
    return PMPI_Barrier(comm);
}
#else
static __attribute__((noinline)) int overrun(int index)
{
    int *block = calloc(4, sizeof *block), value = ((volatile int *)block)[index];
    free(block);
    return value;
}

int main(int argc, char **argv)
{
    int rank, size, found, *part, received;
    char folder[4096];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &part, &found);
    MPI_Allreduce(&rank, &received, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    overrun(argc > 1 && !strcmp(argv[1], "overrun") && rank == received ? 4 : 0);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%d/%d %d %s %s %s\n", rank, size, *part, argc > 1 ? argv[1] : "-", getenv("COLOUR") ? getenv("COLOUR") : "-",
           !strcmp(strrchr(getcwd(folder, sizeof folder), '/'), "/there") ? "there" : "here");
    return MPI_Finalize();
}
#endif
