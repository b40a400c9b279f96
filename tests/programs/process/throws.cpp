// Exceptions that leave an error handler, and with -DLIBRARY one that leaves stateful.cpp.
#include <cstdio>
#include <mpi.h>
#include <stdexcept>

void fail();

static void handle(MPI_Comm *, int *code, ...) { throw *code; }

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int rank, caught = 0, kind = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(handle, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Errhandler_free(&handler);
    for (int round = 0; round < 100; round++) {
        try {
            MPI_Send(&rank, 1, MPI_INT, 1000, 0, MPI_COMM_WORLD);
        } catch (int code) {
            MPI_Barrier(MPI_COMM_WORLD);
            MPI_Error_class(code, &kind);
            caught += kind == MPI_ERR_RANK;
        }
    }
#ifdef LIBRARY
    try {
        fail();
    } catch (const std::runtime_error &) {
        caught++;
    }
#endif
    MPI_Allreduce(MPI_IN_PLACE, &caught, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) std::printf("caught %d\n", caught);
    return MPI_Finalize();
}
