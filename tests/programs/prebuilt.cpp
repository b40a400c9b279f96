// What a binary reaches through MPICH's library of the C++ bindings, which MPI 3.0 removed.
#include <cstdio>
#include <mpi.h>

static void multiply(const void *in, void *inout, int count, const MPI::Datatype &type) {
    for (int i = 0; i < count && type == MPI::INT; i++) static_cast<int *>(inout)[i] *= static_cast<const int *>(in)[i];
}

static void complain(MPI::Comm &comm, int *code, ...) {
    if (comm.Get_rank() == 0) std::printf("handled %d\n", MPI::Get_error_class(*code) == MPI::ERR_RANK);
}

int main(int argc, char **argv) {
    MPI::Init(argc, argv);
    int rank = MPI::COMM_WORLD.Get_rank(), value = rank + 3, product = 0;
    MPI::Op op;
    op.Init(multiply, true);
    MPI::COMM_WORLD.Allreduce(&value, &product, 1, MPI::INT, op);
    if (rank == 0) std::printf("%d\n", product);
    MPI::COMM_WORLD.Set_errhandler(MPI::Comm::Create_errhandler(complain));
    MPI::COMM_WORLD.Send(&value, 1, MPI::INT, 1000, 0);
    if (argc > 1) MPI::COMM_WORLD.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    MPI::Finalize();
}
