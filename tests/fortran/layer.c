/* A profiling layer over one C name and one Fortran name, and handles that cross between the
   languages. It is linked with mixed.f90. */
#include <mpi.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers += 1;
    return PMPI_Barrier(comm);
}

void pmpi_barrier_(MPI_Fint* comm, MPI_Fint* error);

void mpi_barrier_(MPI_Fint* comm, MPI_Fint* error) {
    barriers += 10;
    pmpi_barrier_(comm, error);
}

void in_c_(MPI_Fint* comm, MPI_Fint* status, int* size, int* tag, int* counted) {
    MPI_Status converted;
    MPI_Barrier(MPI_Comm_f2c(*comm));
    MPI_Comm_size(MPI_Comm_f2c(*comm), size);
    MPI_Status_f2c(status, &converted);
    *tag = converted.MPI_TAG;
    *counted = barriers;
}
