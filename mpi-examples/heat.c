/* Heat spreads from the middle of a cube of 128^3 cells, for 20 steps.
 *
 *     heat [PX PY PZ]
 *
 * The ranks cut the cube into PX x PY x PZ blocks, or without arguments into slabs. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 128, STEPS = 20 };

/* The plane of a block at `place` along `axis`. A block has `n` cells each way, and a halo. */
static MPI_Datatype plane(const int n[3], int axis, int place) {
  int whole[3] = {n[0] + 2, n[1] + 2, n[2] + 2}, part[3] = {n[0], n[1], n[2]}, start[3] = {1, 1, 1};
  part[axis] = 1, start[axis] = place;
  MPI_Datatype type;
  MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  return type;
}

static void relax(const int n[3], const double *restrict u, double *restrict next) {
  long row = n[2] + 2, slab = row * (n[1] + 2);
  for (long x = 1; x <= n[0]; x++)
    for (long y = 1; y <= n[1]; y++)
      for (long i = x * slab + y * row + 1, end = i + n[2]; i < end; i++)
        next[i] = (2 * u[i] + u[i - 1] + u[i + 1] + u[i - row] + u[i + row] + u[i - slab] + u[i + slab]) / 8;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks, at[3], n[3];
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int blocks[3] = {ranks, 1, 1}, fits = argc == 1 || argc == 4;
  for (int axis = 0; fits && axis < 3; axis++) {
    if (argc == 4) blocks[axis] = atoi(argv[1 + axis]);
    fits = blocks[axis] > 0 && SIDE % blocks[axis] == 0;
  }
  if (!fits || blocks[0] * blocks[1] * blocks[2] != ranks) {
    fprintf(stderr, "usage: heat [PX PY PZ], which divide %d and multiply to the %d ranks\n", SIDE, ranks);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Comm grid;
  MPI_Cart_create(MPI_COMM_WORLD, 3, blocks, (int[]){0, 0, 0}, 0, &grid);
  MPI_Comm_rank(grid, &rank);
  MPI_Cart_coords(grid, rank, 3, at);

  long cells = 1, middle = 0;
  int has_middle = 1, peers[6];
  for (int axis = 0; axis < 3; axis++) {
    n[axis] = SIDE / blocks[axis];
    cells *= n[axis] + 2;
    middle = middle * (n[axis] + 2) + 1 + SIDE / 2 % n[axis];
    has_middle &= at[axis] == SIDE / 2 / n[axis];
  }
  MPI_Datatype edges[6], halos[6];
  for (int axis = 0; axis < 3; axis++) {
    MPI_Cart_shift(grid, axis, 1, &peers[2 * axis], &peers[2 * axis + 1]);
    edges[2 * axis] = plane(n, axis, 1), edges[2 * axis + 1] = plane(n, axis, n[axis]);
    halos[2 * axis] = plane(n, axis, 0), halos[2 * axis + 1] = plane(n, axis, n[axis] + 1);
  }
  double *fields = calloc(2 * cells, sizeof(double)), *u = fields, *next = fields + cells;
  if (has_middle) u[middle] = 1e6;

  for (int step = 0; step < STEPS; step++) {
    MPI_Request requests[12];
    for (int face = 0; face < 6; face++) {
      MPI_Irecv(u, 1, halos[face], peers[face], face ^ 1, grid, &requests[face]);
      MPI_Isend(u, 1, edges[face], peers[face], face, grid, &requests[6 + face]);
    }
    MPI_Waitall(12, requests, MPI_STATUSES_IGNORE);
    relax(n, u, next);
    double *old = u;
    u = next, next = old;
  }
  if (has_middle) printf("the middle has %.3f degrees\n", u[middle]);

  for (int face = 0; face < 6; face++) MPI_Type_free(&edges[face]), MPI_Type_free(&halos[face]);
  MPI_Comm_free(&grid);
  free(fields);
  return MPI_Finalize();
}
