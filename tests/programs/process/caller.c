#include <mpi.h>
#include <stdio.h>

int add_rank(void);

int main(void) {
  MPI_Init(NULL, NULL);
  add_rank();
  printf("%d\n", add_rank());
  return MPI_Finalize();
}
