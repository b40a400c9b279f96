/* Makes the one-sided mistake that its argument names, on 3 ranks. Any other word makes none. */
#include <mpi.h>
#include <string.h>

#define IF(name) if (strcmp(argv[1], name) == 0)

int main(int argc, char **argv) {
    int rank, cells[4] = {0}, data = 1, result = 0;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_create(cells, sizeof cells, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&data, 1, MPI_INT, 0, rank, 1, MPI_INT, win);
    IF("changed") data = 2;
    IF("reused") MPI_Get(&data, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
    IF("two puts") if (rank == 2) MPI_Put(&data, 1, MPI_INT, 0, 1, 1, MPI_INT, win);
    IF("store") cells[2] = 9;
    cells[3] = 9;
    MPI_Win_fence(0, win);

    /* A barrier puts this store before the gets. */
    cells[0] = 4;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Get(&result, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    IF("result changed") result = 3;
    IF("open") return MPI_Win_free(&win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);

    int lock = MPI_LOCK_EXCLUSIVE;
    IF("shared lock") lock = MPI_LOCK_SHARED;
    MPI_Win_lock(lock, 0, 0, win);
    MPI_Put(&data, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    IF("no flush") MPI_Get(&result, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_flush(0, win);
    MPI_Get(&result, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    IF("leak") return MPI_Finalize();
    MPI_Win_free(&win);
    return MPI_Finalize();
}
