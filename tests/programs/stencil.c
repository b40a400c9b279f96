/* stencil N PLANES STEPS: heat in a ring of ranks, each with PLANES planes of N x N cells.
 * Rank 0 prints the sum of all cells. */
#include "expect.h"

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    size_t n = atoi(argv[1]), planes = atoi(argv[2]), plane = n * n;
    int steps = atoi(argv[3]), up = (rank + 1) % size, down = (rank + size - 1) % size;

    /* One grid grows from a small block, and the other starts as zeros. */
    double *old = malloc(sizeof *old), *new = calloc((planes + 2) * plane, sizeof *new);
    *old = 42;
    for (size_t count = 2; count < planes + 2; count *= 4) old = realloc(old, count * plane * sizeof *old);
    old = realloc(old, (planes + 2) * plane * sizeof *old);
    EXPECT(old && new && (size > 1 || *old == 42));
    for (size_t z = 1; z <= planes; z++)
        for (size_t at = 0; at < plane; at++) old[z * plane + at] = (rank + z + at) % 7;

    for (int step = 0; step < steps; step++) {
        MPI_Sendrecv(old + planes * plane, plane, MPI_DOUBLE, up, 0, old, plane, MPI_DOUBLE, down, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(old + plane, plane, MPI_DOUBLE, down, 1, old + (planes + 1) * plane, plane,
                     MPI_DOUBLE, up, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (size_t z = 1; z <= planes; z++)
            for (size_t y = 1; y < n - 1; y++)
                for (size_t at = z * plane + y * n + 1, end = at + n - 2; at < end; at++)
                    new[at] = 0.25 * old[at] + 0.125 * (old[at - 1] + old[at + 1] + old[at - n] +
                                                        old[at + n] + old[at - plane] + old[at + plane]);
        double *swap = old;
        old = new, new = swap;
    }
    double sum = 0;
    for (size_t z = 1; z <= planes; z++)
        for (size_t at = 0; at < plane; at++) sum += old[z * plane + at];
    /* If memory is folded, these two buffers overlap. */
    if (rank == 0 && size > 1) MPI_Send(old, plane, MPI_DOUBLE, 1, 3, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(old + 1, plane, MPI_DOUBLE, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    free(old);
    free(new);
    double total;
    MPI_Reduce(&sum, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%a\n", total);
    return MPI_Finalize();
}
