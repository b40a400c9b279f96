/* hypre SOLVER N STEPS: so many steps of conjugate gradients for Poisson's equation on N^3 cells.
 * SOLVER is the preconditioner: `diagonal`, or `pfmg` for a cycle of multigrid. Neither depends on
 * how the grid is cut, so any number of ranks does the same arithmetic. */
#include <HYPRE_struct_ls.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static HYPRE_Int offsets[7][3] = {{0, 0, 0},  {-1, 0, 0}, {1, 0, 0}, {0, -1, 0},
                                  {0, 1, 0},  {0, 0, -1}, {0, 0, 1}};

/* Sets the matrix and the right-hand side for one line of cells along x. */
static void set_line(HYPRE_StructMatrix a, HYPRE_StructVector b, HYPRE_Int *first, int length, int n) {
  HYPRE_Int last[3] = {first[0] + length - 1, first[1], first[2]}, entries[7] = {0, 1, 2, 3, 4, 5, 6};
  double row[length][7], source[length];
  for (int x = 0; x < length; x++) {
    int cell[3] = {first[0] + x, first[1], first[2]};
    source[x] = 1 + (cell[0] + 2 * cell[1] + 3 * cell[2]) % 5;
    row[x][0] = 6;
    for (int axis = 0; axis < 3; axis++) {
      row[x][1 + 2 * axis] = cell[axis] > 0 ? -1 : 0;
      row[x][2 + 2 * axis] = cell[axis] < n - 1 ? -1 : 0;
    }
  }
  HYPRE_StructMatrixSetBoxValues(a, first, last, 7, entries, row[0]);
  HYPRE_StructVectorSetBoxValues(b, first, last, source);
}

int main(int argc, char **argv) {
  int rank, size, parts[3] = {0, 0, 0}, n = atoi(argv[2]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  HYPRE_Init();

  /* The most cuts go across z, which keeps the lines along x long. */
  MPI_Dims_create(size, 3, parts);
  HYPRE_Int low[3], high[3];
  for (int axis = 0, rest = rank; axis < 3; rest /= parts[2 - axis++]) {
    int count = parts[2 - axis], part = rest % count;
    low[axis] = part * n / count, high[axis] = (part + 1) * n / count - 1;
  }
  HYPRE_StructGrid grid;
  HYPRE_StructGridCreate(MPI_COMM_WORLD, 3, &grid);
  HYPRE_StructGridSetExtents(grid, low, high);
  HYPRE_StructGridAssemble(grid);
  HYPRE_StructStencil stencil;
  HYPRE_StructStencilCreate(3, 7, &stencil);
  for (int entry = 0; entry < 7; entry++) HYPRE_StructStencilSetElement(stencil, entry, offsets[entry]);

  HYPRE_StructMatrix a;
  HYPRE_StructVector b, x;
  HYPRE_StructMatrixCreate(MPI_COMM_WORLD, grid, stencil, &a);
  HYPRE_StructVectorCreate(MPI_COMM_WORLD, grid, &b);
  HYPRE_StructVectorCreate(MPI_COMM_WORLD, grid, &x);
  HYPRE_StructMatrixInitialize(a);
  HYPRE_StructVectorInitialize(b);
  HYPRE_StructVectorInitialize(x);
  for (int z = low[2]; z <= high[2]; z++)
    for (int y = low[1]; y <= high[1]; y++) set_line(a, b, (HYPRE_Int[]){low[0], y, z}, high[0] - low[0] + 1, n);
  HYPRE_StructMatrixAssemble(a);
  HYPRE_StructVectorAssemble(b);
  HYPRE_StructVectorAssemble(x);

  HYPRE_StructSolver solver, multigrid;
  HYPRE_StructPCGCreate(MPI_COMM_WORLD, &solver);
  HYPRE_StructPCGSetMaxIter(solver, atoi(argv[3]));
  HYPRE_StructPCGSetTol(solver, 1e-30);
  HYPRE_StructPCGSetTwoNorm(solver, 1);
  if (strcmp(argv[1], "pfmg")) {
    HYPRE_StructPCGSetPrecond(solver, HYPRE_StructDiagScale, HYPRE_StructDiagScaleSetup, NULL);
  } else {
    HYPRE_StructPFMGCreate(MPI_COMM_WORLD, &multigrid);
    HYPRE_StructPFMGSetMaxIter(multigrid, 1);
    HYPRE_StructPFMGSetTol(multigrid, 0);
    HYPRE_StructPFMGSetZeroGuess(multigrid);
    /* Coarse grids keep the seven points. */
    HYPRE_StructPFMGSetRAPType(multigrid, 1);
    HYPRE_StructPCGSetPrecond(solver, HYPRE_StructPFMGSolve, HYPRE_StructPFMGSetup, multigrid);
  }
  HYPRE_StructPCGSetup(solver, a, b, x);
  HYPRE_StructPCGSolve(solver, a, b, x);

  HYPRE_Int steps;
  double residual;
  HYPRE_StructPCGGetNumIterations(solver, &steps);
  HYPRE_StructPCGGetFinalRelativeResidualNorm(solver, &residual);
  if (rank == 0) printf("answer: %d steps leave %.2e\n", (int)steps, residual);
  HYPRE_Finalize();
  return MPI_Finalize();
}
