/* The start and the end of a program that tests collective calls. */
#include "expect.h"

#define REFUSED(class, call) EXPECT(class_of(call) == class)

enum { MOST = 16 }; /* ranks */
static int rank, size;

static void begin(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    EXPECT(size <= MOST);
}

static int end(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
